#include "engine/serving/rescore_stage.h"

#include <algorithm>
#include <utility>

#include "engine/sampling/sampler.h"

namespace longhaul {
namespace {

constexpr std::string_view kLead = "\n\nQuestion:";
// Of a question. More would cost as much as reading the passages again.
constexpr int64_t kMostScoredTokens = 32;

}  // namespace

RescoreStage::RescoreStage(Worker& worker, Claim claim, std::shared_ptr<const Prefix> prefix,
                           std::span<const int32_t> text, std::span<const BlockRange> retired,
                           std::string_view question)
    : worker_(worker),
      claim_(claim),
      prefix_(std::move(prefix)),
      retired_(retired),
      shared_tokens_(worker.model().policy().SharedTokens(prefix_->tokens, text)) {
  const Model& model = worker.model();
  const Encoding asking =
      model.tokenizer().EncodeBare(std::string(kLead) + ' ' + std::string(question));
  const int64_t lead = TokenAt(asking, kLead.size());
  scored_tokens_ = std::min(std::ssize(asking.ids) - lead, kMostScoredTokens);
  tokens_.assign(text.begin() + shared_tokens_, text.end());
  tokens_.insert(tokens_.end(), asking.ids.begin(), asking.ids.begin() + lead + scored_tokens_);
  model.CheckTokens(tokens_);
}

void RescoreStage::Start(const Plan& /*plan*/) {
  seq_.emplace(prefix_->seq.Fork(shared_tokens_ / worker_.model().policy().block_tokens));
  seq_->retired = retired_;
}

// The last token is only predicted.
Span RescoreStage::Pending() {
  if (!seq_) return {};
  const auto rest = std::span(tokens_).first(tokens_.size() - 1).subspan(fed_tokens_);
  return {&*seq_, rest, AttentionMode::kNear, false, std::min(std::ssize(rest), scored_tokens_)};
}

void RescoreStage::Apply(const Span& span, int64_t first_row) {
  const int64_t rows = std::ssize(span.tokens);
  for (int64_t row = rows - span.logit_tokens; row < rows; ++row) {
    const std::span<const float> logits = worker_.runner().Logits(first_row + row);
    logprob_ += logits[tokens_[fed_tokens_ + row + 1]] - LogSumExp(logits);
  }
  fed_tokens_ += rows;
}

}  // namespace longhaul
