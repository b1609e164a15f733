// A token's key or value in 8 bits a channel. This header is C++17, for the CUDA kernels.
//
// A channel is scale * code, with a signed byte for its code. The row's scale is a float of 5
// exponent and 3 mantissa bits, which ride in the lowest bits of the first eight codes. Those lose
// a bit of precision, and in return a block is exactly half its 16-bit size, and so still whole
// pages for direct I/O.
#pragma once

#include <cstdint>

namespace longhaul {

struct Q8Scale {
  static constexpr int kBits = 8;
  static constexpr int kNotFinite = 255;
  // Scale s is the float whose bits are kLeast + (s << kShift).
  static constexpr int32_t kLeast = (127 - 20) << 23;
  static constexpr int kShift = 20;
};

// `values` are inside the range of f16, or NaN. There are at least eight.
void EncodeQ8Row(const float* values, int64_t count, int8_t* codes);

// Of codes that lie `stride` apart.
float ScaleOfQ8Row(const int8_t* codes, int64_t stride);

}  // namespace longhaul
