// What one layer computes. A model is a list of these, and all share one set of head sizes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/views.h"

namespace longhaul {

struct RopeSpec {
  bool operator==(const RopeSpec&) const = default;

  // Of the pairs that turn, in radians per position: all of a head's, the first few, or none. Pair
  // i is channels (i, i + head_dim / 2).
  std::vector<double> frequencies;
  double magnitude = 1;  // A factor on the cosine and sine, of queries and keys alike.
};

// Queries grow with their position, which keeps a softmax over a long text sharp.
struct QueryGrowth {
  // 1 + beta * ln(1 + floor(position / period_tokens))
  double At(int64_t position) const;

  double beta = 0;
  int64_t period_tokens = 1;
};

struct AttentionSpec {
  bool RotatesPartOf(int64_t head_dim) const {
    return !rope.frequencies.empty() && 2 * std::ssize(rope.frequencies) < head_dim;
  }

  // `sizes`, with this layer's RoPE and scale.
  HeadShape Shape(HeadShape sizes) const;

  RopeSpec rope;
  std::optional<double> scale;  // Of query-key products, if not 1 / sqrt(head_dim).
  QueryGrowth query_growth;
  // 0 is full attention; otherwise a token sees itself and the window - 1 before it.
  int64_t sliding_window = 0;
  bool qk_norm = false;  // An RMS norm over each query and key head, before rotation.
  bool qkv_bias = false;
  bool output_bias = false;
};

// Attention and the MLP each have an RMS norm on their input.
struct NormSpec {
  float epsilon = 0;
  bool post = false;  // Each also has one on its output, before that joins the residual stream.
};

// A router scores `count` MLPs. A token goes through the best few, weighted by a softmax.
struct ExpertsSpec {
  int64_t count = 0;  // 0 is one MLP, with no router.
  int64_t active = 0;
  bool normalised = true;  // The softmax is over those few, and not over all.
};

// down(activation(gate(x)) * up(x))
struct MlpSpec {
  int64_t width = 0;  // Of each expert, if it has those.
  Activation activation = Activation::kSilu;
  bool bias = false;
  ExpertsSpec experts;
};

struct LayerSpec {
  AttentionSpec attention;
  NormSpec norms;
  MlpSpec mlp;
};

}  // namespace longhaul
