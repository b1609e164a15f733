#include "engine/decode/read_job.h"

#include <utility>

namespace longhaul {
namespace {

// A shorter prompt is read again sooner than its files are made and found.
constexpr int64_t kLeastSavedTokens = 96;

}  // namespace

ReadJob::ReadJob(Runtime& runtime, Shelf& shelf, Completion& completion, Order order)
    : Job(completion),
      runtime_(runtime),
      shelf_(shelf),
      order_(std::move(order)),
      document_(order_.document.first(
          RoundDown(std::ssize(order_.document), runtime.setup().rules.block_tokens))),
      uses_disk_(std::ssize(document_) >= kLeastSavedTokens && !completion.scores_prompt() &&
                 runtime.FindsSaved()),
      saves_(uses_disk_ && order_.disk.stores && runtime.Saves()),
      claim_{order_.prompt_tokens, completion.sampling().max_tokens, 0, saves_} {
  if (uses_disk_) claim_ = runtime.CreditSaved(claim_, document_);
}

Claim ReadJob::claim() const {
  Claim claim = claim_;
  claim.cached_tokens = own_ ? own_->track.kv.tokens() : source_.tokens;
  return claim;
}

bool ReadJob::Ready() {
  if (completion().scores_prompt()) return true;  // Every token has to go through the model.
  if (Awaits()) return false;
  source_ = shelf_.Find(document_);
  if (Awaits()) return false;
  // What is kept has to go on from what is kept.
  if (saves_ && source_.tokens > 0 && !IsSaved(*source_.reading.lock(), source_.tokens))
    source_ = {};
  if (source_.tokens == 0 || source_.tokens == std::ssize(document_)) return true;
  // The disk may have more, from an earlier run.
  if (uses_disk_ && runtime_.SavedTokens(document_) > source_.tokens) {
    source_ = {};
    return true;
  }
  source_.tokens = TokensToShare(runtime_.setup().rules, *source_.reading.lock(), source_.tokens);
  return true;
}

bool ReadJob::Awaits() const {
  const std::shared_ptr<const Reading> source = source_.reading.lock();
  return source != nullptr && source->track.kv.tokens() < source_.tokens;
}

void ReadJob::Start(const Plan& plan) {
  const int64_t total = std::ssize(document_);
  const std::shared_ptr<const Reading> source = source_.reading.lock();
  if (total > 0 && source_.tokens == total &&
      source->track.kv.tokens() == std::ssize(source->tokens)) {
    result_ = source;
    completion().read() = {total, total, total};
    return;
  }
  const int64_t stripes = source_.tokens / runtime_.setup().rules.block_tokens;
  result_ = own_ = std::make_shared<Reading>(
      Reading{{document_.begin(), document_.end()},
              stripes > 0 ? source->track.Fork(stripes) : runtime_.NewTrack()});
  if (stripes > 0) own_->suffixes = source->suffixes.Prefix(source_.tokens);
  shelf_.Show(own_);
  std::optional<Saving> saving;
  if (uses_disk_) saving = {order_.label, 0, order_.disk.mends, claim_.saves};
  reader_.emplace(runtime_, *own_, plan, saving);
  completion().read() = {own_->cached_tokens, own_->cached_tokens, total};
}

Span ReadJob::Pending() {
  if (!reader_) return {};
  const std::span<const int32_t> rest = reader_->rest();
  return {&own_->track, rest, Reach::kWindow, true,
          completion().scores_prompt() ? std::ssize(rest) : 0};
}

void ReadJob::Apply(const Span& span, int64_t first_row) {
  const int64_t done = completion().read().done = own_->track.kv.tokens();
  if (completion().scores_prompt())
    completion().ScorePrompt(
        first_row, order_.scored.subspan(done - std::ssize(span.tokens) + 1, span.logit_tokens));
  reader_->AfterStep();
}

std::unique_ptr<Job> ReadJob::Finish() {
  if (reader_) {
    reader_->Finish();
    completion().answer().stats.read_tokens_per_s = own_->tokens_per_s;
  }
  shelf_.Keep(result_, order_.companion);
  return order_.next(result_);
}

// A retry goes on from the disk if it can, and otherwise from the shelf.
void ReadJob::Abandon() {
  if (!reader_ || saves_) return;
  const int64_t stripes = own_->track.kv.sealed_stripes();
  const auto tokens = document_.first(stripes * runtime_.setup().rules.block_tokens);
  auto part =
      std::make_shared<Reading>(Reading{{tokens.begin(), tokens.end()}, own_->track.Fork(stripes)});
  shelf_.Show(part);
  shelf_.Keep(std::move(part));
}

}  // namespace longhaul
