#include "engine/decode/read_context.h"

#include <algorithm>
#include <utility>

namespace longhaul {

ReadContext::ReadContext(Runtime& runtime, Document document, const ContextOptions& options)
    : runtime_(runtime),
      prompter_(std::make_shared<Prompter>(runtime, std::move(document), options.date)),
      reading_(std::make_shared<Reading>(Read(options))) {}

ReadContext::ReadContext(Runtime& runtime, std::shared_ptr<const Prompter> prompter,
                         std::shared_ptr<const Reading> reading)
    : runtime_(runtime), prompter_(std::move(prompter)), reading_(std::move(reading)) {}

Reading ReadContext::Read(const ContextOptions& options) {
  const Rules& rules = runtime_.setup().rules;
  const std::span<const int32_t> head = prompter_->head();
  const auto whole = head.first(RoundDown(std::ssize(head), rules.block_tokens));
  DocumentOptions reading = {.base = options.base, .why_unsaved = options.why_unsaved};
  if (tokens() > 0 && runtime_.Saves()) reading.saving = {prompter_->label(), options.spare_bytes};
  // With room for a question and its answer, so that a long read isn't followed by a refusal.
  const Plan plan =
      runtime_.Admit({std::ssize(head) + rules.QuestionAllowance(std::ssize(head)),
                      runtime_.setup().config.sampling.max_tokens,
                      options.base != nullptr ? rules.SharedTokens(options.base->tokens, whole) : 0,
                      reading.saving.has_value()});
  return ReadDocument(runtime_, whole, plan, reading);
}

int64_t ReadContext::cached_tokens() const {
  if (reading_->cached_tokens == 0) return 0;
  return std::max<int64_t>(0, tokens() - (std::ssize(reading_->tokens) - reading_->cached_tokens));
}

void ReadContext::Mend() {
  const int64_t tokens = std::ssize(reading_->tokens);
  runtime_.Admit({tokens, runtime_.setup().rules.block_tokens, tokens});
  longhaul::Mend(runtime_, *reading_);
}

Continuation ReadContext::Continue(const Prompt& prompt,
                                   std::shared_ptr<const Reading> reading) const {
  Continuation continuation(runtime_, std::move(reading), prompt.encoding.ids,
                            prompt.question_begin);
  continuation.retired = prompter_->retired_blocks();
  return continuation;
}

// Some places, such as the starts of chapters, get votes whatever is asked. So only those count
// that a blank question doesn't give them.
std::unique_ptr<Job> ReadContext::Discount(std::vector<float> votes, Completion& completion,
                                           const VoteJob::NextStage& next) {
  if (blank_votes_) {
    for (size_t i = 0; i < std::min(votes.size(), blank_votes_->size()); ++i)
      votes[i] -= (*blank_votes_)[i];
    return next(std::move(votes));
  }
  const Prompt& blank = prompter_->blank();
  return std::make_unique<VoteJob>(
      runtime_, completion, Continue(blank, reading_), blank.question_end,
      [this, votes = std::move(votes), &completion, next](std::vector<float> blank_votes) {
        blank_votes_ = std::move(blank_votes);
        return Discount(votes, completion, next);
      });
}

std::unique_ptr<Job> ReadContext::MakeAnswerJob(const Prompt& prompt,
                                                std::shared_ptr<const Reading> reading,
                                                Completion& completion) {
  Continuation continuation = Continue(prompt, std::move(reading));
  continuation.reach = completion.reach();
  const ReadState& read = completion.read();
  completion.answer().cached_tokens =
      std::max<int64_t>(0, std::ssize(continuation.text.shared) - (read.total - read.cached));
  completion.answer().stats.read_tokens_per_s = reading_->tokens_per_s;
  return std::make_unique<AnswerJob>(runtime_, completion, std::move(continuation),
                                     prompt.passages_begin);
}

std::unique_ptr<Job> ReadContext::MakeJob(std::string_view question, Completion& completion) {
  return MakeJob({}, reading_, question, completion);
}

std::unique_ptr<Job> ReadContext::MakeJob(std::span<const Turn> turns,
                                          std::shared_ptr<const Reading> reading,
                                          std::string_view question, Completion& completion) {
  Prompter::CheckQuestion(question, completion.scores_prompt());
  const Prompt prompt = prompter_->Render(turns, {}, question);
  return MakeJob(turns, std::move(reading), question, prompt, completion);
}

std::unique_ptr<Job> ReadContext::MakeJob(std::span<const Turn> turns,
                                          std::shared_ptr<const Reading> reading,
                                          std::string_view question, const Prompt& prompt,
                                          Completion& completion) {
  NoticeDroppedBytes(prompt.encoding, runtime_.reporter());
  const Rules& rules = runtime_.setup().rules;
  if (prompt.question_end <= rules.exact_tokens || rules.reread_tokens == 0 || tokens() == 0 ||
      completion.reach() == Reach::kExact) {
    return MakeAnswerJob(prompt, std::move(reading), completion);
  }
  const auto answer = [this, turns, reading, question = std::string(question),
                       &completion](const std::vector<float>& votes) {
    const std::string passages = prompter_->Reread(question, votes, completion.answer().sources);
    return MakeAnswerJob(prompter_->Render(turns, passages, question), reading, completion);
  };
  return std::make_unique<VoteJob>(runtime_, completion, Continue(prompt, reading),
                                   prompt.question_end,
                                   [this, &completion, answer](std::vector<float> votes) {
                                     return Discount(std::move(votes), completion, answer);
                                   });
}

Answer ReadContext::Ask(std::string_view question, const TextCallback& on_text,
                        const Options& options) {
  return RunAlone(runtime_, *this, question, on_text, options);
}

}  // namespace longhaul
