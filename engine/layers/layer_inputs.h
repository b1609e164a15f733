// Per-layer embeddings: each layer ends by taking in a few channels that depend on the token alone.
#pragma once

#include <cstdint>
#include <span>

#include "engine/layers/layer_spec.h"
#include "engine/layers/layer_weights.h"
#include "engine/layers/residual_stream.h"
#include "kernels/device.h"

namespace longhaul {

struct LayerInputTables {
  Matrix embedding;   // [token][layer][width]
  Linear projection;  // From the model's own embedding, to the same.
  const float* norm = nullptr;
};

class LayerInputs {
 public:
  // What the norm's weights are multiplied by: the two sources count alike, and keep their size.
  static constexpr float kShare = 0.70710678F;

  // Takes its scratch from `arena`. A model that has no such embeddings has a width of 0.
  LayerInputs(Arena& arena, int64_t rows, int64_t layers, int64_t width);

  // The stream holds the tokens' embeddings.
  void Begin(const LayerInputTables& tables, float epsilon, std::span<const int32_t> tokens,
             const ResidualStream& stream);
  void Forward(int64_t layer, const LayerSpec& spec, const LayerInputWeights& weights,
               const ResidualStream& stream);

  // What Begin makes, and Forward takes.
  float* data() const { return inputs_; }
  int64_t row_floats() const { return layers_ * width_; }

 private:
  int64_t layers_;
  int64_t width_;
  float* inputs_;     // [rows][layers][width]
  float* projected_;  // The same, and later a layer's gates.
};

}  // namespace longhaul
