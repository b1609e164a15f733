#include "engine/decode/likelihood_job.h"

#include <algorithm>
#include <utility>

#include "engine/sampling/sampler.h"

namespace longhaul {
namespace {

constexpr std::string_view kLead = "\n\nQuestion:";
// Of a question. More would cost as much as reading the passages again.
constexpr int64_t kMostScoredTokens = 32;

}  // namespace

LikelihoodJob::LikelihoodJob(Runtime& runtime, Completion& completion, Order order,
                             std::vector<float> logprobs)
    : Job(completion),
      runtime_(runtime),
      order_(std::move(order)),
      logprobs_(std::move(logprobs)) {}

void LikelihoodJob::Start(const Plan& /*plan*/) {
  const int64_t place = order_.places[logprobs_.size()];
  logprobs_.push_back(0);
  const Rules& rules = runtime_.setup().rules;
  const int64_t shared = rules.SharedTokens(order_.reading->tokens, order_.text.first(place));
  track_.emplace(order_.reading->track.Fork(shared / rules.block_tokens));
  track_->retired = order_.retired;

  const Encoding asking =
      runtime_.tokenizer().EncodeBare(std::string(kLead) + ' ' + order_.question);
  const int64_t lead = TokenAt(asking, kLead.size());
  scored_tokens_ = std::min(std::ssize(asking.ids) - lead, kMostScoredTokens);
  tokens_.assign(order_.text.begin() + shared, order_.text.begin() + place);
  tokens_.insert(tokens_.end(), asking.ids.begin(), asking.ids.begin() + lead + scored_tokens_);
  runtime_.CheckTokens(tokens_);
}

// The last token is only predicted.
Span LikelihoodJob::Pending() {
  if (!track_) return {};
  const auto rest = std::span(tokens_).first(tokens_.size() - 1).subspan(fed_tokens_);
  return {&*track_, rest, Reach::kNear, false, std::min(std::ssize(rest), scored_tokens_)};
}

void LikelihoodJob::Apply(const Span& span, int64_t first_row) {
  const int64_t rows = std::ssize(span.tokens);
  for (int64_t row = rows - span.logit_tokens; row < rows; ++row) {
    const std::span<const float> logits = runtime_.transformer().Logits(first_row + row);
    logprobs_.back() += logits[tokens_[fed_tokens_ + row + 1]] - LogSumExp(logits);
  }
  fed_tokens_ += rows;
}

std::unique_ptr<Job> LikelihoodJob::Finish() {
  if (logprobs_.size() == order_.places.size()) return order_.next(logprobs_);
  return std::make_unique<LikelihoodJob>(runtime_, completion(), std::move(order_),
                                         std::move(logprobs_));
}

}  // namespace longhaul
