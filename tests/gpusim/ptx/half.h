// Conversions of 16-bit floats. They have no branches, so that loops over them vectorise.
#pragma once

#include <bit>
#include <cstdint>

namespace gpusim {

inline constexpr uint32_t kHalfNan = 0x7FFF;

// These read the low 16 bits.
inline float FromBf16(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

inline float FromF16(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7FFF;
  const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 224 << 23 : 112 << 23);
  const auto small = std::bit_cast<uint32_t>(static_cast<int32_t>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? small : normal) | (bits & 0x8000) << 16);
}

// These round to nearest, ties to even.
inline uint32_t ToBf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits & 0x7FFFFFFF) > 0x7F800000 ? kHalfNan : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline uint32_t ToF16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  const uint32_t normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  // Floats near a half are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
  const uint32_t small = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0xFFFF;
  const uint32_t finite = magnitude < 113 << 23 ? small : normal;
  const uint32_t result = (finite < 0x7C00 ? finite : 0x7C00) | (bits >> 16 & 0x8000);
  return magnitude > 0x7F800000 ? kHalfNan : result;
}

}  // namespace gpusim
