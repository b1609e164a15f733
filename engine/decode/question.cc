#include "engine/decode/question.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/decode/answer_job.h"

namespace longhaul {
namespace {

constexpr int64_t kUsualQuestionTokens = 128;

}  // namespace

// Runs a question once, to see where the model's copy heads look.
class ReadContext::VoteJob final : public Job {
 public:
  VoteJob(ReadContext& context, Completion& completion, std::span<const Turn> turns,
          std::string_view question, Continuation prompt, int64_t end)
      : Job(completion),
        context_(context),
        setup_(context.runtime_.setup()),
        turns_(turns),
        question_(question),
        prompt_(std::move(prompt)),
        end_(end) {
    prompt_.retired = context.prompter_.retired_blocks();
    if (setup_.rules.top_k > 0 && setup_.rules.copy_lanes > 0) {
      blocks_ = setup_.rules.Candidates(end_ - 1);
    }
  }

  Claim claim() const override {
    return {prompt_.text.size(), completion().sampling().max_tokens,
            track_ ? track_->kv.tokens() : std::ssize(prompt_.text.shared)};
  }

  void Start(const Plan& /*plan*/) override {
    if (blocks_ == 0) return;
    peaks_ = Buffer(setup_.device(), setup_.rules.copy_lanes * row_bytes(), "the question's votes");
    const std::vector<float> zeros(blocks_);
    for (int64_t at = 0; at < peaks_.size(); at += row_bytes()) {
      setup_.device().CopyIn(peaks_.data() + at, zeros.data(), row_bytes());
    }
    track_.emplace(prompt_.Fork(context_.runtime_));
    track_->peak_votes = peaks_.As<float>();
    track_->peak_stride = blocks_;
  }

  Span Pending() override { return track_ ? prompt_.Rest(*track_, end_) : Span{}; }
  void Apply(const Span& /*span*/, int64_t /*first_row*/) override {}

  std::unique_ptr<Job> Finish() override {
    // By block of the index: each copy head's highest vote over the question, summed over them.
    std::vector<float> votes(blocks_);
    std::vector<float> peaks(blocks_);
    for (int64_t at = 0; at < peaks_.size(); at += row_bytes()) {
      setup_.device().CopyOut(peaks.data(), peaks_.data() + at, row_bytes());
      for (int64_t block = 0; block < blocks_; ++block) votes[block] += peaks[block];
    }
    const auto tokens = std::span(prompt_.text.own)
                            .subspan(prompt_.retrieve_from - std::ssize(prompt_.text.shared),
                                     end_ - prompt_.retrieve_from);
    const Prompter& prompter = context_.prompter_;
    const std::string passages = prompter.Passages(tokens, votes, completion().answer().sources);
    return context_.MakeAnswerJob(prompter.Render(turns_, passages, question_), prompt_.reading,
                                  completion());
  }

 private:
  int64_t row_bytes() const { return blocks_ * int64_t{sizeof(float)}; }

  ReadContext& context_;
  const Setup& setup_;
  std::span<const Turn> turns_;
  std::string question_;
  Continuation prompt_;
  int64_t end_;         // Of the question's tokens.
  int64_t blocks_ = 0;  // That can be voted for.
  Buffer peaks_;
  std::optional<Track> track_;
};

ReadContext::ReadContext(Runtime& runtime, Document document, const ContextOptions& options)
    : runtime_(runtime),
      prompter_(runtime, std::move(document), options.date),
      reading_(std::make_shared<Reading>(Read(options))) {}

int64_t ReadContext::QuestionAllowance(const Rules& rules, int64_t document_tokens) {
  const bool rereads = document_tokens + kUsualQuestionTokens > rules.exact_tokens;
  return kUsualQuestionTokens + (rereads ? std::min(rules.reread_tokens, document_tokens) : 0);
}

Reading ReadContext::Read(const ContextOptions& options) {
  const Rules& rules = runtime_.setup().rules;
  const std::span<const int32_t> head = prompter_.head();
  const auto whole = head.first(RoundDown(std::ssize(head), rules.block_tokens));
  DocumentOptions reading = {.base = options.base, .why_unsaved = options.why_unsaved};
  if (tokens() > 0 && runtime_.Saves()) reading.saving = {prompter_.label(), options.spare_bytes};
  // With room for a question and its answer, so that a long read isn't followed by a refusal.
  const Plan plan =
      runtime_.Admit({std::ssize(head) + QuestionAllowance(rules, std::ssize(head)),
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

std::unique_ptr<Job> ReadContext::MakeAnswerJob(const Prompt& prompt,
                                                std::shared_ptr<const Reading> reading,
                                                Completion& completion) {
  Continuation continuation(runtime_, std::move(reading), prompt.encoding.ids,
                            prompt.question_begin);
  continuation.retired = prompter_.retired_blocks();
  continuation.reach = completion.reach();
  completion.answer().cached_tokens = std::ssize(continuation.text.shared);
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
  if (completion.scores_prompt()) {
    throw Error(ErrorCode::kBadInput,
                "prompt_logprobs is for Generate: a context's text is not read again");
  }
  Prompter::CheckQuestion(question);
  const Prompt prompt = prompter_.Render(turns, {}, question);
  NoticeDroppedBytes(prompt.encoding, runtime_.reporter());
  const Rules& rules = runtime_.setup().rules;
  if (prompt.question_end <= rules.exact_tokens || rules.reread_tokens == 0 || tokens() == 0 ||
      completion.reach() == Reach::kExact) {
    return MakeAnswerJob(prompt, std::move(reading), completion);
  }
  return std::make_unique<VoteJob>(
      *this, completion, turns, question,
      Continuation(runtime_, std::move(reading), prompt.encoding.ids, prompt.question_begin),
      prompt.question_end);
}

Answer ReadContext::Ask(std::string_view question, const TextCallback& on_text,
                        const Options& options) {
  return RunAlone(runtime_, *this, question, on_text, options);
}

}  // namespace longhaul
