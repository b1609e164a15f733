#include "kernels/q8_row.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "io/quantised.h"

namespace longhaul {
namespace {

float ScaleOf(int number) {
  if (number == Q8Scale::kNotFinite) return NAN;
  return std::bit_cast<float>(Q8Scale::kLeast + (number << Q8Scale::kShift));
}

}  // namespace

void EncodeQ8Row(const float* values, int64_t count, int8_t* codes) {
  const float least_scale = LargestMagnitude({values, static_cast<size_t>(count)}) / 127;
  const int64_t above = int64_t{std::bit_cast<int32_t>(least_scale)} - Q8Scale::kLeast;
  const auto number = static_cast<int>(
      std::clamp<int64_t>(((above - 1) >> Q8Scale::kShift) + 1, 0, Q8Scale::kNotFinite));
  const float inverse = 1 / ScaleOf(number);
  for (int64_t i = 0; i < count; ++i) codes[i] = static_cast<int8_t>(Nearest(values[i] * inverse));
  for (int i = 0; i < Q8Scale::kBits; ++i) {
    const int bit = number >> i & 1;
    const int half = Nearest((values[i] * inverse - static_cast<float>(bit)) / 2);
    codes[i] = static_cast<int8_t>(2 * std::clamp(half, -64, 63) + bit);
  }
}

float ScaleOfQ8Row(const int8_t* codes, int64_t stride) {
  int number = 0;
  for (int i = 0; i < Q8Scale::kBits; ++i) number |= (codes[i * stride] & 1) << i;
  return ScaleOf(number);
}

}  // namespace longhaul
