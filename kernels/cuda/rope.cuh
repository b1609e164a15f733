#pragma once

#include <cstdint>

namespace longhaul::cuda {

// Turns the pair (a, b) to `position`. The phase wraps at a whole turn, which leaves an angle
// within pi of 0, where the hardware's sine and cosine are good to 2^-21.
__device__ inline float2 Rotate(float a, float b, int64_t position, uint64_t phase_step) {
  const auto phase = static_cast<int32_t>(static_cast<uint64_t>(position) * phase_step >> 32);
  const float angle = static_cast<float>(phase) * (3.14159265358979F * 0x1p-31F);
  const float cosine = __cosf(angle);
  const float sine = __sinf(angle);
  return {fmaf(a, cosine, -(b * sine)), fmaf(b, cosine, a * sine)};
}

}  // namespace longhaul::cuda
