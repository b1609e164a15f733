#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "io/model_files.h"

namespace longhaul {

// The defaults are Llama-3.1-8B's.
struct RandomShape {
  int64_t layers = 32;
  int64_t hidden = 4096;
  int64_t intermediate = 14336;
  int64_t heads = 32;
  int64_t kv_heads = 8;
  int64_t head_dim = 128;
  int64_t vocab = 128256;
};

inline constexpr RandomShape kTinyShape = {.layers = 2,
                                           .hidden = 128,
                                           .intermediate = 192,
                                           .heads = 4,
                                           .kv_heads = 2,
                                           .head_dim = 64,
                                           .vocab = 256};

// A Llama whose bf16 weights are made up as they are read, for checks and benchmarks that have no
// model at hand.
std::unique_ptr<ModelFiles> MakeRandomModel(const RandomShape& shape);

std::vector<int32_t> RandomTokens(const RandomShape& shape, int64_t count);

}  // namespace longhaul
