// The types that tensors are stored in, and the conversions of the floating-point ones.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "io/quant_format.h"

namespace longhaul {

// A model's fingerprint has these numbers.
enum class DType {
  kF32,
  kF16,
  kBf16,
  kQ8,
  kQ4,
  kQ5,
  kQ4K,
  kQ5K,
  kQ6K,
  kQ4Offset,
  kQ5Offset,
  kQ2K,
  kQ3K,
  kIq4Nl,
  kIq4Xs,
  kIq3S,
  kIq3Xxs,
  kIq2S,
  kIq2Xs,
  kIq2Xxs,
  kMxfp4
};

struct TypeTraits {
  std::string_view name;  // As GGUF has it.
  int64_t block_elements = 1;
  int64_t block_bytes = 0;
  QuantFormat format;
};

template <size_t kLevels>
constexpr QuantFormat Coded(Scaling scaling, const std::array<int, kLevels>& levels,
                            float unit = 1) {
  QuantFormat format = {std::countr_zero(kLevels), scaling, true, {.unit = unit}};
  for (size_t i = 0; i < kLevels; ++i) {
    format.codebook.codes[i] = static_cast<uint8_t>(levels[i] + Codebook::kZero);
  }
  return format;
}

// The upper half of the codes are the negatives of the lower.
template <size_t kMagnitudes>
constexpr std::array<int, 2 * kMagnitudes> WithSigns(const int (&magnitudes)[kMagnitudes]) {
  std::array<int, 2 * kMagnitudes> levels = {};
  for (size_t i = 0; i < kMagnitudes; ++i) {
    levels[i] = magnitudes[i];
    levels[kMagnitudes + i] = -magnitudes[i];
  }
  return levels;
}

inline constexpr std::array kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                          1,    13,   25,  38,  53,  69,  89,  113};
inline constexpr QuantFormat kIq2Format =
    Coded(Scaling::kHalves, WithSigns({8, 25, 43, 0}), 0.125F);

inline constexpr std::array kTypeTraits = {
    TypeTraits{"F32", 1, 4},
    TypeTraits{"F16", 1, 2},
    TypeTraits{"BF16", 1, 2},
    TypeTraits{"Q8_0", 32, 34, {8, Scaling::kPlain}},
    TypeTraits{"Q4_0", 32, 18, {4, Scaling::kPlain}},
    TypeTraits{"Q5_0", 32, 22, {5, Scaling::kPlain}},
    TypeTraits{"Q4_K", 256, 144, {4, Scaling::kMinimum}},
    TypeTraits{"Q5_K", 256, 176, {5, Scaling::kMinimum}},
    TypeTraits{"Q6_K", 256, 210, {6, Scaling::kHalves}},
    TypeTraits{"Q4_1", 32, 20, {4, Scaling::kOffset}},
    TypeTraits{"Q5_1", 32, 24, {5, Scaling::kOffset}},
    TypeTraits{"Q2_K", 256, 84, {2, Scaling::kHalvesMinimum}},
    TypeTraits{"Q3_K", 256, 110, {3, Scaling::kHalves}},
    TypeTraits{"IQ4_NL", 32, 18, Coded(Scaling::kPlain, kIq4Levels)},
    TypeTraits{"IQ4_XS", 256, 136, Coded(Scaling::kFactor, kIq4Levels)},
    TypeTraits{"IQ3_S", 256, 110, Coded(Scaling::kFactor, WithSigns({1, 3, 5, 7, 9, 11, 13, 15}))},
    TypeTraits{"IQ3_XXS", 256, 98,
               Coded(Scaling::kFactor, WithSigns({4, 12, 20, 28, 36, 44, 52, 62}), 0.25F)},
    TypeTraits{"IQ2_S", 256, 82, kIq2Format},
    TypeTraits{"IQ2_XS", 256, 74, kIq2Format},
    TypeTraits{"IQ2_XXS", 256, 66, kIq2Format},
    // Its unit lets an f16 hold any scale from 2^-31 to 2^8.
    TypeTraits{"MXFP4", 32, 17,
               Coded(Scaling::kPlain, WithSigns({0, 1, 2, 3, 4, 6, 8, 12}), 0x1p-8F)},
};

constexpr const TypeTraits& TraitsOf(DType type) { return kTypeTraits[static_cast<size_t>(type)]; }
constexpr bool IsQuantised(DType type) { return TraitsOf(type).block_elements > 1; }

// Of an element of a floating-point type.
constexpr int64_t SizeOf(DType type) { return type == DType::kF32 ? 4 : 2; }

// Of whole blocks of any type.
constexpr int64_t BytesOf(DType type, int64_t elements) {
  return elements / TraitsOf(type).block_elements * TraitsOf(type).block_bytes;
}

inline constexpr float kMaxF16 = 65504.0F;

constexpr float Bf16ToFloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// Rounds to nearest, ties to even.
constexpr uint16_t FloatToBf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return static_cast<uint16_t>((bits >> 16) | 0x40);
  return static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

constexpr float F16ToFloat(uint16_t bits) {
  const uint32_t sign = (uint32_t{bits} & 0x8000) << 16;
  const uint32_t rest = bits & 0x7FFF;
  if (rest >= 0x7C00) return std::bit_cast<float>(sign | 0x7F800000 | (rest << 13));
  if (rest >= 0x0400) return std::bit_cast<float>(sign | ((rest << 13) + (112U << 23)));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(rest) * 0x1p-24F));
}

// Rounds to nearest, ties to even. Values past the range become infinite.
constexpr uint16_t FloatToF16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000;
  const uint32_t rest = bits & 0x7FFFFFFF;
  if (rest > 0x7F800000) return static_cast<uint16_t>(sign | 0x7E00);
  if (rest >= 0x47800000) return static_cast<uint16_t>(sign | 0x7C00);
  if (rest < 0x38800000) {
    // Beside 0.5, a float's last place is 2^-24: the addition rounds to a subnormal half.
    const auto sum = std::bit_cast<uint32_t>(std::bit_cast<float>(rest) + 0.5F);
    return static_cast<uint16_t>(sign | (sum - 0x3F000000));
  }
  return static_cast<uint16_t>(sign | ((rest - (112U << 23) + 0xFFF + ((rest >> 13) & 1)) >> 13));
}

// Element `index` of an array of a floating-point `type`, which need not be aligned.
inline float ReadElement(DType type, const std::byte* data, int64_t index) {
  if (type == DType::kF32) {
    float value = 0;
    std::memcpy(&value, data + 4 * index, sizeof value);
    return value;
  }
  uint16_t bits = 0;
  std::memcpy(&bits, data + 2 * index, sizeof bits);
  return type == DType::kF16 ? F16ToFloat(bits) : Bf16ToFloat(bits);
}

inline void WriteElement(DType type, std::byte* data, int64_t index, float value) {
  if (type == DType::kF32) {
    std::memcpy(data + 4 * index, &value, sizeof value);
    return;
  }
  const uint16_t bits = type == DType::kF16 ? FloatToF16(value) : FloatToBf16(value);
  std::memcpy(data + 2 * index, &bits, sizeof bits);
}

}  // namespace longhaul
