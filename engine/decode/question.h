// Questions about a document, through the model's chat template.
//
// The user's turn is the document, the passages to read again and the question, with a blank line
// between them. Every question's whole prompt is rendered and tokenised, and goes on from the
// stripes that it shares with the document's. So its tokens are always the template's own.
#pragma once

#include <cstdint>
#include <ctime>
#include <memory>
#include <string_view>
#include <vector>

#include "engine/decode/batch.h"
#include "engine/decode/reader.h"
#include "engine/retrieval/passages.h"
#include "engine/runtime.h"
#include "engine/text/document.h"
#include "longhaul/engine.h"

namespace longhaul {

// The engine's mutex is held while it is made, used and destroyed.
class ReadContext final : public JobSource {
 public:
  ReadContext(Runtime& runtime, Document document);
  ReadContext(const ReadContext&) = delete;
  ReadContext& operator=(const ReadContext&) = delete;

  // What a plan allows for a question, its passages and the template around them.
  static int64_t QuestionAllowance(const Rules& rules, int64_t document_tokens);

  bool starts_text() const override { return true; }
  std::unique_ptr<Job> MakeJob(std::string_view question, Completion& completion) override;

  Answer Ask(std::string_view question, const TextCallback& on_text, const Options& options);

  int64_t tokens() const { return document_tokens_; }

 private:
  class VoteJob;

  struct Prompt {
    std::string text;
    Encoding encoding;
    ByteRange document;
    int64_t passages_begin = 0;  // Tokens.
    int64_t question_begin = 0;
    int64_t question_end = 0;
  };

  Prompt Render(std::string_view passages, std::string_view question);
  Reading Read();
  // Finds the passages to read again, if there are `votes` or rare tokens to go by.
  std::string Passages(std::span<const int32_t> question, std::span<const float> votes,
                       Answer& answer) const;
  std::unique_ptr<Job> MakeAnswerJob(const Prompt& prompt, Completion& completion);

  Runtime& runtime_;
  Document document_;
  ByteRange body_;    // The document's text, less the blank space around it.
  std::time_t date_;  // For templates that print one. It stays, so that the prompt's start does.
  Prompt plain_;      // With a question that stands for any.
  int64_t document_tokens_ = 0;
  std::shared_ptr<const Reading> reading_;
};

}  // namespace longhaul
