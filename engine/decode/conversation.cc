#include "engine/decode/conversation.h"

#include <utility>

namespace longhaul {

Conversation::Conversation(Runtime& runtime, std::shared_ptr<ReadContext> context)
    : runtime_(runtime), context_(std::move(context)), reading_(context_->reading()) {}

Answer Conversation::Ask(std::string_view question, const TextCallback& on_text,
                         const Options& options) {
  Prompter::CheckQuestion(question);
  if (!turns_.empty()) {
    const Rules& rules = runtime_.setup().rules;
    const Prompt prompt = context_->prompter().Render(turns_, {}, {std::string(question)});
    const std::vector<int32_t> ids = prompt.tokens.From(0);
    const auto past = std::span(ids).first(RoundDown(prompt.document_end(), rules.block_tokens));
    const int64_t common = rules.SharedTokens(reading_->tokens, past);
    if (common < std::ssize(past)) {
      const int64_t shared = TokensToShare(rules, *reading_, common);
      const Plan plan = runtime_.Admit({std::ssize(ids), 0, shared});
      reading_ = std::make_shared<Reading>(
          ReadDocument(runtime_, past, plan, {.base = reading_.get(), .shared_tokens = shared}));
    }
  }
  Answer answer = RunAlone(runtime_, *this, question, on_text, options);
  turns_.push_back({std::string(question), answer.text});
  return answer;
}

std::unique_ptr<Job> Conversation::MakeJob(std::string_view question, Completion& completion) {
  return context_->MakeJob(turns_, reading_, question, completion);
}

void Conversation::Restart() {
  turns_.clear();
  reading_ = context_->reading();
}

void Conversation::Add(const Document& more) {
  Document document = context_->prompter().document();
  document.Extend(more);
  context_ = std::make_shared<ReadContext>(
      runtime_, std::move(document),
      ContextOptions{.date = context_->prompter().date(), .base = context_->reading().get()});
  reading_ = context_->reading();
}

}  // namespace longhaul
