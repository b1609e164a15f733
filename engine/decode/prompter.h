// Prompts about a document, through the model's chat template.
//
// The user's first turn starts with the document. The latest turn ends with the passages to read
// again and the question, with a blank line between them. Every question's whole prompt is rendered
// and tokenised, and goes on from the stripes that it shares with what was read. So its tokens are
// always the template's own.
#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/runtime.h"
#include "engine/text/document.h"

namespace longhaul {

struct Turn {
  std::string question;
  std::string answer;
};

struct Prompt {
  std::string text;
  Encoding encoding;
  ByteRange document;
  int64_t passages_begin = 0;  // Tokens.
  int64_t question_begin = 0;
  int64_t question_end = 0;
};

class Prompter {
 public:
  // Without a `date`, a template that prints one gets that of the text's first saved read, or
  // today's.
  Prompter(Runtime& runtime, Document document, std::optional<std::time_t> date);

  // Refuses what can't be asked.
  static void CheckQuestion(std::string_view question);

  Prompt Render(std::span<const Turn> turns, std::string_view passages,
                std::string_view question) const;

  // The passages to read again, by `votes` and rare terms. They are added to `sources`.
  std::string Reread(std::string_view question, std::span<const float> votes,
                     std::vector<Source>& sources) const;

  // The prompt of a question that asks nothing.
  const Prompt& blank() const { return plain_; }
  const Document& document() const { return document_; }
  std::time_t date() const { return date_; }
  Label label() const;
  // The prompt's tokens up to the document's end, and those of the document alone.
  std::span<const int32_t> head() const {
    return std::span(plain_.encoding.ids).first(plain_.passages_begin);
  }
  int64_t document_tokens() const;
  std::span<const BlockRange> retired_blocks() const { return retired_blocks_; }

 private:
  uint64_t Opening() const;
  std::time_t ChooseDate() const;

  Runtime& runtime_;
  Document document_;
  ByteRange body_;  // The document's text, less the blank space around it.
  std::time_t date_;
  Prompt plain_;                    // With a question that stands for any.
  std::vector<ByteRange> retired_;  // In that.
  std::vector<BlockRange> retired_blocks_;
};

}  // namespace longhaul
