#include "io/quantised.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "io/check.h"

namespace longhaul {
namespace {

constexpr int kHalf = kQuantGroup / 2;
using Codes = std::array<uint8_t, kQuantGroup>;

template <typename T>
T Read(const uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

// Bits [shift, shift + count) of 32 bytes become bits [to, to + count) of the codes.
void AddBits(const uint8_t* from, int shift, int count, int to, Codes& codes) {
  const auto bytes = Read<Codes>(from);
  for (int i = 0; i < kQuantGroup; ++i) codes[i] |= (bytes[i] >> shift & ((1 << count) - 1)) << to;
}

// Byte i of 16 has code i in its low half, and code i + 16 in its high half.
void AddNibbles(const uint8_t* from, Codes& codes) {
  const auto bytes = Read<std::array<uint8_t, kHalf>>(from);
  for (int i = 0; i < kHalf; ++i) {
    codes[i] = bytes[i] & 15;
    codes[kHalf + i] = bytes[i] >> 4;
  }
}

// Q4_K and Q5_K: the scale, the minimum, sixteen 6-bit factors in 12 bytes, Q5_K's fifth bits, then
// the nibbles of two groups in each 32 bytes.
void ReadWithMinimum(const uint8_t* block, int index, bool five_bits, QuantGroup& group) {
  group.scale = Read<uint16_t>(block);
  group.minimum = Read<uint16_t>(block + 2);
  const uint8_t* factors = block + 4 + index % 4;
  const auto factor = [&](int which) {
    const uint8_t own = factors[4 * which];
    return static_cast<int8_t>(index < 4 ? own & 63
                                         : (factors[8] >> 4 * which & 15) | own >> 6 << 4);
  };
  group.first = factor(0);
  group.second = factor(1);
  AddBits(block + (five_bits ? 48 : 16) + index / 2 * 32, index % 2 * 4, 4, 0, group.codes);
  if (five_bits) AddBits(block + 16, index, 1, 4, group.codes);
}

// Q6_K: 128 bytes of nibbles, 64 of the two high bits, 16 factors, then the scale.
void ReadHalves(const uint8_t* block, int index, QuantGroup& group) {
  AddBits(block + index / 4 * 64 + index % 2 * 32, index / 2 % 2 * 4, 4, 0, group.codes);
  AddBits(block + 128 + index / 4 * 32, index % 4 * 2, 2, 4, group.codes);
  group.first = Read<int8_t>(block + 192 + 2 * index);
  group.second = Read<int8_t>(block + 193 + 2 * index);
  group.scale = Read<uint16_t>(block + 208);
}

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

void QuantGroup::Decode(QuantFormat format, float* out) const {
  const float unit = F16ToFloat(scale);
  const bool plain = format.scaling == Scaling::kPlain;
  const float offset =
      format.scaling == Scaling::kMinimum ? F16ToFloat(minimum) * static_cast<float>(second) : 0;
  for (int half = 0; half < 2; ++half) {
    const int8_t factor = half == 1 && format.scaling == Scaling::kHalves ? second : first;
    const float step = plain ? unit : unit * static_cast<float>(factor);
    for (int i = half * kHalf; i < (half + 1) * kHalf; ++i) {
      out[i] = step * static_cast<float>(codes[i] - format.zero()) - offset;
    }
  }
}

QuantGroup ReadGroup(DType type, const std::byte* row, int64_t group) {
  const TypeTraits& traits = TraitsOf(type);
  const int groups = traits.format.block_groups();
  const auto* block = reinterpret_cast<const uint8_t*>(row) + group / groups * traits.block_bytes;
  const auto index = static_cast<int>(group % groups);
  QuantGroup result;
  if (traits.format.scaling == Scaling::kMinimum) {
    ReadWithMinimum(block, index, type == DType::kQ5K, result);
  } else if (traits.format.scaling == Scaling::kHalves) {
    ReadHalves(block, index, result);
  } else if (type == DType::kQ8) {
    result.codes = Read<Codes>(block + 2);
    for (uint8_t& code : result.codes) code ^= 0x80;
  } else if (type == DType::kQ4) {
    AddNibbles(block + 2, result.codes);
  } else {
    AddNibbles(block + 6, result.codes);
    const auto fifth = Read<uint32_t>(block + 2);
    for (int i = 0; i < kQuantGroup; ++i) result.codes[i] |= (fifth >> i & 1) << 4;
  }
  if (traits.format.scaling == Scaling::kPlain) result.scale = Read<uint16_t>(block);
  return result;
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
