// Prompts about a document, through the model's chat template.
//
// The user's first turn starts with the document, unless that is itself made of messages. The
// latest turn ends with the passages to read again and the question, with a blank line between
// them. Every question's whole prompt is rendered, and goes on from the stripes that it shares with
// what was read. So its tokens are always the template's own.
#pragma once

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/runtime.h"
#include "engine/search/ranking.h"
#include "engine/text/document.h"

namespace longhaul {

struct Turn {
  std::string question;
  std::string answer;
};

struct Question {
  std::string text;
  std::vector<std::string> earlier;  // As for Query.
  // It stands in the document, and not after it. So it is said again after any passages.
  bool restated = false;
  bool about_text = true;  // Else the document is only a conversation.
};

// A message that a document holds.
struct Part {
  std::string role;
  ByteRange text;
};

struct Prompt {
  // The tokens before this are read as document.
  int64_t document_end() const { return std::min(passages_begin, question_begin); }

  std::string text;
  Encoding encoding;
  std::vector<ByteRange> literal;  // As for RenderedPrompt.
  int64_t last_message = 0;        // The byte at which its content starts.
  int64_t passages_begin = 0;      // Tokens.
  int64_t question_begin = 0;
  int64_t question_end = 0;
};

class Prompter {
 public:
  // Without a `date`, a template that prints one gets that of the text's first saved read, or
  // today's. The last of `parts`, if there are any, is the user's, and a question goes on from it.
  //
  // It may be made and used on any thread once the runtime has its template and knows if it saves.
  Prompter(Runtime& runtime, Document document, std::optional<std::time_t> date,
           std::vector<Part> parts = {});

  // Refuses what can't be asked.
  static void CheckQuestion(std::string_view question, bool scores_prompt = false);

  Prompt Render(std::span<const Turn> turns, std::string_view passages,
                std::string_view question) const;

  // Without passages. A question that stands in the document is said again only if it is out of
  // attention's reach there.
  Prompt Plain(std::span<const Turn> turns, const Question& question) const;

  // The places in the document of the blocks of the index that have the most `votes`.
  std::vector<Vote> Locate(std::span<const float> votes) const;
  // How many of the blank prompt's tokens lead up to the end of a part of the document. Nothing if
  // the template has rewritten it.
  std::optional<int64_t> TokensThrough(ByteRange part) const;
  // Sets the text apart, if the user gave one that is longer than attention reaches.
  Frame frame() const;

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
  // Text of the document as it stands in the blank prompt, `shift` bytes further on.
  struct Piece {
    ByteRange text;
    int64_t shift = 0;
    bool is_users = false;
  };

  uint64_t Opening() const;
  std::time_t ChooseDate() const;
  void FindPieces();
  void Retire(ByteRange range);
  Encoding Encode(const RenderedPrompt& rendered) const;

  Runtime& runtime_;
  Document document_;
  ByteRange body_;        // The document's text, less the blank space around it.
  std::string_view gap_;  // Between the last part and what is asked.
  std::vector<Part> parts_;
  std::time_t date_;
  Prompt plain_;               // With a question that stands for any.
  std::vector<Piece> pieces_;  // In the prompt's order.
  std::vector<BlockRange> retired_blocks_;
};

}  // namespace longhaul
