#include "engine/decode/generate.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/decode/answer_job.h"
#include "engine/text/utf8.h"

namespace longhaul {
namespace {

// A shorter prompt is read again sooner than its files are made and found.
constexpr int64_t kLeastSavedTokens = 96;

}  // namespace

// Reads the whole stripes of a prompt that count as document.
class Prompts::ReadJob final : public Job {
 public:
  ReadJob(Prompts& prompts, Completion& completion, std::vector<int32_t> tokens)
      : Job(completion), prompts_(prompts), runtime_(prompts.runtime_), tokens_(std::move(tokens)) {
    // Nothing marks a question, so the last tokens stand for one. While attention is exact there is
    // nothing for them to retrieve, and the prompt is read in the widest steps.
    const Rules& rules = runtime_.setup().rules;
    const int64_t size = std::ssize(tokens_);
    tail_ =
        std::clamp<int64_t>(std::max(size - rules.tail_tokens, rules.exact_tokens), 0, size - 1);
    document_ = std::span(tokens_).first(RoundDown(tail_, rules.block_tokens));
    saves_ = std::ssize(document_) >= kLeastSavedTokens && !completion.scores_prompt() &&
             runtime_.Saves();
  }

  Claim claim() const override {
    return {std::ssize(tokens_), completion().sampling().max_tokens,
            reading_ ? reading_->track.kv.tokens() : shared_tokens_, saves_};
  }

  bool Ready() override {
    if (completion().scores_prompt()) return true;  // Every token has to go through the model.
    if (Awaits()) return false;
    std::erase_if(prompts_.readings_, [](const auto& reading) { return reading.expired(); });
    shared_tokens_ = 0;
    for (const std::weak_ptr<const Reading>& reading : prompts_.readings_) {
      const int64_t common = runtime_.setup().rules.SharedTokens(reading.lock()->tokens, document_);
      if (common <= shared_tokens_) continue;
      shared_tokens_ = common;
      source_ = reading;
    }
    if (Awaits()) return false;
    // The disk may have more, from an earlier run.
    if (saves_ && shared_tokens_ > 0 && runtime_.SavedTokens(document_) > shared_tokens_) {
      shared_tokens_ = 0;
    }
    return true;
  }

  void GoAlone() override {
    prompts_.latest_ = nullptr;
    shared_tokens_ = 0;
  }

  void Start(const Plan& plan) override {
    const int64_t stripes = shared_tokens_ / runtime_.setup().rules.block_tokens;
    reading_ = std::make_shared<Reading>(
        Reading{{document_.begin(), document_.end()},
                stripes > 0 ? source_.lock()->track.Fork(stripes) : runtime_.NewTrack()});
    if (!document_.empty()) prompts_.latest_ = nullptr;
    prompts_.readings_.push_back(reading_);
    std::optional<Saving> saving;
    if (saves_) saving = {{runtime_.setup().ModelName(), "(a prompt)"}, 0, prompts_.mends_};
    reader_.emplace(runtime_, *reading_, plan, saving);
  }

  Span Pending() override {
    const std::span<const int32_t> rest = reader_->rest();
    return {&reading_->track, rest, Reach::kWindow, true,
            completion().scores_prompt() ? std::ssize(rest) : 0};
  }

  void Apply(const Span& span, int64_t first_row) override {
    const int64_t next = reading_->track.kv.tokens() - std::ssize(span.tokens) + 1;
    completion().ScorePrompt(first_row, std::span(tokens_).subspan(next, span.logit_tokens));
    reader_->AfterStep();
  }

  std::unique_ptr<Job> Finish() override {
    reader_->Finish();
    if (!document_.empty()) prompts_.latest_ = reading_;
    Answer& answer = completion().answer();
    answer.cached_tokens = reading_->cached_tokens;
    answer.stats.read_tokens_per_s = reading_->tokens_per_s;
    Continuation rest(runtime_, reading_, tokens_, tail_);
    rest.reach = completion().reach();
    return std::make_unique<AnswerJob>(runtime_, completion(), std::move(rest), tail_);
  }

 private:
  bool Awaits() const {
    const std::shared_ptr<const Reading> source = source_.lock();
    return source != nullptr && source->track.kv.tokens() < shared_tokens_;
  }

  Prompts& prompts_;
  Runtime& runtime_;
  std::vector<int32_t> tokens_;
  int64_t tail_ = 0;  // The first token that retrieves.
  std::span<const int32_t> document_;
  bool saves_ = false;
  std::weak_ptr<const Reading> source_;
  int64_t shared_tokens_ = 0;  // With the source.
  std::shared_ptr<Reading> reading_;
  std::optional<Reader> reader_;
};

std::unique_ptr<Job> Prompts::MakeJob(std::string_view text, Completion& completion) {
  RequireUtf8(text, "the prompt");
  Encoding encoding = runtime_.tokenizer().EncodeText(text);
  NoticeDroppedBytes(encoding, runtime_.reporter());
  if (encoding.ids.empty()) {
    throw Error(ErrorCode::kBadInput, "the prompt is empty, so there is nothing to continue");
  }
  runtime_.CheckTokens(encoding.ids);
  return std::make_unique<ReadJob>(*this, completion, std::move(encoding.ids));
}

Answer Generate(Runtime& runtime, std::string_view prompt, const TextCallback& on_text,
                const Options& options) {
  Prompts prompts(runtime);
  return RunAlone(runtime, prompts, prompt, on_text, options);
}

}  // namespace longhaul
