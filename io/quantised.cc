#include "io/quantised.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "io/check.h"

namespace longhaul {
namespace {

constexpr int kHalf = kQuantGroup / 2;

// Of a group whose largest magnitude is this. The rest have codes of zero.
bool IsEncodable(float largest) { return largest > 1e-30F && std::isfinite(largest); }

void WriteScale(float largest, float scale, std::byte* block) {
  WriteElement(DType::kF16, block, 0, std::isfinite(largest) ? scale : NAN);
}

void EncodeQ8(const float* values, std::byte* block) {
  const float largest = LargestMagnitude({values, kQuantGroup});
  const float inverse = 127 / largest;
  std::array<int8_t, kQuantGroup> codes = {};
  if (IsEncodable(largest)) {
    for (int i = 0; i < kQuantGroup; ++i)
      codes[i] = static_cast<int8_t>(Nearest(values[i] * inverse));
  }
  WriteScale(largest, largest / 127, block);
  std::memcpy(block + 2, codes.data(), codes.size());
}

// The levels are -8 to 7. Each trial puts the largest weight near -8, and gets the scale with the
// least squared error for its codes. The best trial wins.
void EncodeQ4(const float* values, std::byte* block) {
  constexpr int kLanes = 8;  // Of partial sums, which lets the loop be vectorised.
  const float largest = LargestMagnitude({values, kQuantGroup});
  std::array<int32_t, kQuantGroup> best = {};
  float best_fit = 0;
  float scale = 0;
  for (const float reach : {7.0F, 7.5F, 8.0F, 8.4F, 8.9F}) {
    if (!IsEncodable(largest)) break;
    const bool positive = std::find(values, values + kQuantGroup, largest) != values + kQuantGroup;
    const float inverse = reach / (positive ? -largest : largest);
    std::array<int32_t, kQuantGroup> levels;
    for (int i = 0; i < kQuantGroup; ++i)
      levels[i] = std::clamp(Nearest(values[i] * inverse), -8, 7);
    std::array<float, kLanes> products = {};
    std::array<float, kLanes> squares = {};
    for (int at = 0; at < kQuantGroup; at += kLanes) {
      for (int i = 0; i < kLanes; ++i) {
        const auto level = static_cast<float>(levels[at + i]);
        products[i] += level * values[at + i];
        squares[i] += level * level;
      }
    }
    for (int i = 1; i < kLanes; ++i) {
      products[0] += products[i];
      squares[0] += squares[i];
    }
    const float fit = products[0] / squares[0] * products[0];
    if (fit <= best_fit) continue;
    best_fit = fit;
    scale = products[0] / squares[0];
    best = levels;
  }
  WriteScale(largest, scale, block);
  for (int i = 0; i < kHalf; ++i) {
    block[2 + i] = static_cast<std::byte>((best[i] + 8) | (best[kHalf + i] + 8) << 4);
  }
}

}  // namespace

void QuantGroup::Decode(const QuantFormat& format, float* out) const {
  const float unit = F16ToFloat(scale) * format.codebook.unit;
  for (int half = 0; half < 2; ++half) {
    int factor = int{half == 1 && format.has_halves() ? second : first};
    int minimums = format.has_minimum() ? int{second} : 0;
    if (format.scaling == Scaling::kHalvesMinimum) {
      minimums = factor >> 4 & 15;
      factor &= 15;
    }
    const float step = unit * static_cast<float>(factor);
    const float offset = minimums == 0 ? 0 : F16ToFloat(minimum) * static_cast<float>(minimums);
    for (int i = half * kHalf; i < (half + 1) * kHalf; ++i) {
      const int code = format.has_codebook ? format.codebook.codes[codes[i]] : codes[i];
      out[i] = step * static_cast<float>(code - format.zero()) - offset;
    }
  }
}

void DecodeRow(DType type, const std::byte* row, std::span<float> out) {
  if (!IsQuantised(type)) {
    for (int64_t i = 0; i < std::ssize(out); ++i) out[i] = ReadElement(type, row, i);
    return;
  }
  for (int64_t group = 0; group < std::ssize(out) / kQuantGroup; ++group) {
    ReadGroup(type, row, group).Decode(TraitsOf(type).format, &out[group * kQuantGroup]);
  }
}

void EncodeRow(DType type, std::span<const float> values, std::byte* row) {
  if (!IsQuantised(type)) {
    for (int64_t i = 0; i < std::ssize(values); ++i) WriteElement(type, row, i, values[i]);
    return;
  }
  LONGHAUL_CHECK(type == DType::kQ8 || type == DType::kQ4);
  for (size_t at = 0; at < values.size(); at += kQuantGroup, row += TraitsOf(type).block_bytes) {
    (type == DType::kQ8 ? EncodeQ8 : EncodeQ4)(&values[at], row);
  }
}

}  // namespace longhaul
