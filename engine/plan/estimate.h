#pragma once

#include <cstdint>

#include "engine/model/setup.h"
#include "engine/model/weight_layout.h"
#include "longhaul/plan.h"

namespace longhaul {

// How fast the back end is, from running it for a moment on made-up data.
class Speeds {
 public:
  Speeds(const Setup& setup, const WeightSizes& weights, const Plan& plan);

  // Fills in the times of a plan whose text is prefilled in this mode.
  void Estimate(AttentionMode mode, Plan& plan) const;

 private:
  const Setup& setup_;
  int64_t step_bytes_;
  double token_s_;       // Of a prefilled token's matmuls.
  double key_s_;         // Of attending to one key in every layer.
  double byte_s_;        // Of streaming weights or KV while decoding.
  double stream_s_ = 0;  // Of bringing a step's streamed layers to the GPU.
};

}  // namespace longhaul
