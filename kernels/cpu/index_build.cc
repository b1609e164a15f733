#include "kernels/cpu/index_build.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace longhaul::cpu {
namespace {

using Key = std::array<float, kMaxHeadDim / 2>;

Key UnrotatedKey(const KernelTable& kernels, const HeadShape& shape, const BlockRef& block,
                 int64_t token) {
  Key cosines;
  Key sines;
  kernels.angles(shape.rope, block.position + token, cosines.data(), sines.data());
  const int64_t pairs = shape.index_channels() / 2;
  const int8_t* codes = KeysOf<int8_t>(block.data) + token;
  const float scale = shape.q8 ? ScaleOfQ8Row(codes, shape.block_tokens) : 0;
  // An 8-bit key lacks its bias, which centring would take away again.
  const auto channel = [&](int64_t i) {
    const int64_t at = i * shape.block_tokens;
    return shape.q8 ? scale * static_cast<float>(codes[at])
                    : F16ToFloat(KeysOf<uint16_t>(block.data)[at + token]);
  };
  Key key;
  for (int64_t i = 0; i < pairs; ++i) {
    const int64_t pair = pairs + i;
    const float a = channel(pair);
    const float b = channel(pair + 2 * pairs);
    key[i] = a * cosines[pair] + b * sines[pair];
    key[pairs + i] = b * cosines[pair] - a * sines[pair];
  }
  return key;
}

void StoreRepresentative(const HeadShape& shape, const IndexEntry& entry, int64_t number, Key x) {
  const int64_t channels = shape.index_channels();
  float squares = 0;
  for (int64_t i = 0; i < channels; ++i) {
    x[i] = (x[i] - entry.statistics[i]) / entry.statistics[channels + i];
    squares += x[i] * x[i];
  }
  const float inverse_step = 1 / (kIndexStep * std::sqrt(squares / static_cast<float>(channels)));
  std::array<uint8_t, kMaxHeadDim / 2> codes;
  float product = 0;
  for (int64_t i = 0; i < channels; ++i) {
    // In this order, a NaN becomes code 0.
    codes[i] = static_cast<uint8_t>(std::min(15.0F, std::max(0.0F, x[i] * inverse_step + 8)));
    product += x[i] * (static_cast<float>(codes[i]) - kMiddleCode);
  }
  std::byte* slice = entry.strip + number * SliceBytes(shape);
  for (int64_t word = 0; word < channels / 8; ++word) {
    for (int64_t i = 0; i < 4; ++i) {
      slice[4 * (word * kIndexPageBlocks + entry.column) + i] =
          static_cast<std::byte>(codes[8 * word + i] | codes[8 * word + 4 + i] << 4);
    }
    if (!entry.per_token) continue;
    int signs = 0;
    for (int i = 0; i < 8; ++i) signs |= codes[8 * word + i] / 8 << i;
    entry.strip[SketchOffset(shape) + word * SketchPlaneBytes(shape) +
                entry.column * shape.block_tokens + number] = static_cast<std::byte>(signs);
  }
  const float scale = product > 0 ? std::min(kMaxF16, squares / product) : 0;
  WriteElement(DType::kF16, slice + SliceCodeBytes(shape), entry.column, scale);
}

}  // namespace

void FitIndex(const KernelTable& kernels, const HeadShape& shape, const BlockRef& block,
              int64_t blocks_before, float* statistics) {
  // Welford's update, which a large mean, as from a key bias, doesn't disturb.
  const int64_t channels = shape.index_channels();
  auto count = static_cast<float>(blocks_before * shape.block_tokens);
  Key means = {};
  Key squares = {};
  for (int64_t i = 0; blocks_before > 0 && i < channels; ++i) {
    means[i] = statistics[i];
    squares[i] = statistics[channels + i] * statistics[channels + i] * count;
  }
  for (int64_t token = 0; token < shape.block_tokens; ++token) {
    const Key key = UnrotatedKey(kernels, shape, block, token);
    count += 1;
    for (int64_t i = 0; i < channels; ++i) {
      const float difference = key[i] - means[i];
      means[i] += difference / count;
      squares[i] += difference * (key[i] - means[i]);
    }
  }
  for (int64_t i = 0; i < channels; ++i) {
    statistics[i] = means[i];
    statistics[channels + i] = std::max(kIndexLeastDeviation, std::sqrt(squares[i] / count));
  }
}

void AddToIndex(const KernelTable& kernels, const HeadShape& shape, const IndexEntry& entry) {
  Key mean = {};
  for (int64_t token = 0; token < shape.block_tokens; ++token) {
    const Key key = UnrotatedKey(kernels, shape, entry.block, token);
    if (entry.per_token) {
      StoreRepresentative(shape, entry, token, key);
      continue;
    }
    for (int64_t i = 0; i < shape.index_channels(); ++i) {
      mean[i] += key[i] / static_cast<float>(shape.block_tokens);
    }
  }
  if (!entry.per_token) StoreRepresentative(shape, entry, 0, mean);
}

}  // namespace longhaul::cpu
