#pragma once

#include <cstdint>
#include <span>

#include "engine/runtime.h"

namespace longhaul {

struct Reading {
  Track track;  // Parked, to be forked from.
  int64_t resumed_tokens = 0;
  double tokens_per_s = 0;
};

// Reads whole stripes of admitted tokens as document. If the plan has the KV going to disk, it is
// written as it is made, and a read that was cut short goes on from where it stopped. With
// `on_logits`, every token goes through the model and each step's logits can be had.
Reading ReadDocument(Runtime& runtime, std::span<const int32_t> tokens, const Plan& plan,
                     const Runtime::StepCallback& on_logits = {});

}  // namespace longhaul
