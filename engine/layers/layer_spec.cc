#include "engine/layers/layer_spec.h"

#include <cmath>
#include <utility>

namespace longhaul {

double QueryGrowth::At(int64_t position) const {
  const int64_t periods = position / period_tokens;
  return 1 + beta * std::log1p(static_cast<double>(periods));
}

HeadShape AttentionSpec::Shape(HeadShape sizes) const {
  // The magnitude scales queries and keys alike, which comes to its square on their product. Where
  // it touches only some channels, AttentionLayer applies it to those.
  const double square = RotatesPartOf(sizes.head_dim) ? 1 : rope.magnitude * rope.magnitude;
  sizes.scale = static_cast<float>(scale ? square * *scale : square / std::sqrt(sizes.head_dim));
  // The kernels turn every pair, and a frequency of 0 leaves one exactly as it is.
  std::vector<double> frequencies = rope.frequencies;
  frequencies.resize(sizes.head_dim / 2);
  sizes.rope = Rope(std::move(frequencies));
  return sizes;
}

}  // namespace longhaul
