// Views of one layer's weights, on the device.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/views.h"

namespace longhaul {

// One or more of a checkpoint's projections of the same input, whose outputs lie side by side.
// Neighbours of one type share a matrix.
struct Linear {
  std::vector<Matrix> matrices;
  int64_t outputs = 0;
  const float* bias = nullptr;
};

struct MlpWeights {
  Linear gate_up;
  Linear down;
};

// A post norm is null unless NormSpec has it. A layer has an MLP, or a router and experts that are
// kept apart.
struct LayerWeights {
  const float* attention_norm = nullptr;
  Linear qkv;
  HeadNorms head_norms;
  Linear output;
  const float* attention_post_norm = nullptr;
  const float* mlp_norm = nullptr;
  MlpWeights mlp;
  Linear router;
  const float* mlp_post_norm = nullptr;
};

}  // namespace longhaul
