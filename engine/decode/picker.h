#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "engine/decode/sampler.h"
#include "engine/model/transformer.h"

namespace longhaul {

// Picks an answer's tokens where the logits are: on the device if it can, else with a Sampler.
class Picker {
 public:
  // Ids from `candidates` on are padding.
  Picker(const Setup& setup, const SamplingSettings& settings, int64_t candidates);

  // The token after a row of the last step, which then counts for the penalties. Throws kNumeric.
  Picked Next(Transformer& transformer, int64_t row, int64_t position);

 private:
  std::unique_ptr<DeviceSampler> on_device_;
  std::optional<Sampler> on_host_;
};

}  // namespace longhaul
