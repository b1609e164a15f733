#include "engine/decode/picker.h"

#include <cmath>

namespace longhaul {

Picker::Picker(const Setup& setup, const SamplingSettings& settings, int64_t candidates)
    : on_device_(setup.backend().MakeSampler(RuleOf(settings, setup.spec.vocab, candidates))) {
  if (on_device_ == nullptr) on_host_.emplace(settings, candidates);
}

Picked Picker::Next(Transformer& transformer, int64_t row, int64_t position) {
  if (on_host_) {
    const std::span<const float> logits = transformer.Logits(row);
    const float log_sum = LogSumExp(logits);
    const int32_t token = on_host_->Pick(logits, position);
    on_host_->Accept(token);
    return {token, logits[token] - log_sum};
  }
  const Picked picked = on_device_->Pick(transformer.DeviceLogits(row), position);
  if (std::isnan(picked.logprob)) ThrowNotFinite();
  on_device_->Accept(picked.token);
  return picked;
}

}  // namespace longhaul
