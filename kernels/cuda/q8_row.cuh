// The rows of an 8-bit block, as q8_row.h describes them.
#pragma once

#include <cstdint>

#include "kernels/q8_row.h"

namespace longhaul::cuda {

__device__ inline float Q8ScaleOf(int number) {
  constexpr int32_t kNan = 0x7FC00000;
  return __int_as_float(
      number == Q8Scale::kNotFinite ? kNan : Q8Scale::kLeast + (number << Q8Scale::kShift));
}

// The number of the least scale that reaches a magnitude with these bits.
__device__ inline int Q8NumberFor(int32_t largest_bits) {
  if (largest_bits > 0x7F800000) return Q8Scale::kNotFinite;
  const int above = __float_as_int(__int_as_float(largest_bits) / 127) - Q8Scale::kLeast;
  return max(0, ((above - 1) >> Q8Scale::kShift) + 1);
}

__device__ inline int8_t Q8Code(float value, int channel, int number) {
  const float steps = value * (1 / Q8ScaleOf(number));
  if (channel >= Q8Scale::kBits) return static_cast<int8_t>(__float2int_rn(steps));
  const int bit = number >> channel & 1;
  return static_cast<int8_t>(2 * min(63, __float2int_rn((steps - static_cast<float>(bit)) / 2)) +
                             bit);
}

__device__ inline float Q8RowScale(const int8_t* row) {
  const uint2 words = *reinterpret_cast<const uint2*>(row);
  // The product gathers the lowest bit of each byte in its highest byte.
  const auto four = [](uint32_t word) { return (word & 0x01010101) * 0x01020408 >> 24; };
  return Q8ScaleOf(static_cast<int>(four(words.x) | four(words.y) << 4));
}

}  // namespace longhaul::cuda
