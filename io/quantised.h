// Rows of a tensor as GGUF files store them, to and from floats.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "io/dtype.h"

namespace longhaul {

// One group of any quantised type, taken apart. quant_format.h says what it stands for.
struct QuantGroup {
  std::array<uint8_t, kQuantGroup> codes = {};
  uint16_t scale = 0;
  uint16_t minimum = 0;
  // A type that lacks them keeps these values, with which kPlain is kFactor and kOffset is
  // kMinimum.
  int8_t first = 1;
  int8_t second = -1;

  void Decode(const QuantFormat& format, float* out) const;
};

// For magnitudes below 2^22. Unlike a cast, it is defined for any float.
inline int32_t Nearest(float value) {
  return static_cast<int32_t>(std::bit_cast<uint32_t>(value + 0x1.8p23F) - 0x4B400000);
}

// Integers order magnitudes as floats do, and put a NaN above them all.
inline float LargestMagnitude(std::span<const float> values) {
  int32_t bits = 0;
  for (const float value : values)
    bits = std::max(bits, std::bit_cast<int32_t>(value) & 0x7FFFFFFF);
  return std::bit_cast<float>(bits);
}

QuantGroup ReadGroup(DType type, const std::byte* row, int64_t group);

// From any type, exactly. `out` is a whole number of blocks.
void DecodeRow(DType type, const std::byte* row, std::span<float> out);

// To a floating-point type, kQ8 or kQ4. A group with a value that isn't finite decodes as NaN.
void EncodeRow(DType type, std::span<const float> values, std::byte* row);

}  // namespace longhaul
