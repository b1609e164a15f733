// How a quantised type spells its weights. This header is C++17, for the CUDA kernels.
#pragma once

#include <cstdint>

namespace longhaul {

// The consecutive weights of a row that share their scales.
inline constexpr int kQuantGroup = 32;

// What a code stands for. `scale` and `minimum` are f16, and `first` and `second` signed bytes.
// `half` is the first of those in the first half of a group, and the second in the other.
enum class Scaling {
  kPlain,          // scale * (code - zero)
  kOffset,         // scale * code + minimum
  kFactor,         // scale * first * (code - zero)
  kMinimum,        // scale * first * code - minimum * second
  kHalves,         // scale * half * (code - zero)
  kHalvesMinimum,  // scale * (half & 15) * code - minimum * (half >> 4 & 15)
};

// For levels that aren't evenly spaced. A stored code is looked up in it, and the scale is
// multiplied by its unit, which is a power of two.
struct Codebook {
  static constexpr int kZero = 128;

  alignas(4) uint8_t codes[16] = {};  // Each is a level plus kZero.
  float unit = 1;
};

struct QuantFormat {
  int bits = 0;  // Of a stored code, which is unsigned.
  Scaling scaling = Scaling::kPlain;
  bool has_codebook = false;
  Codebook codebook = {};

  constexpr bool has_minimum() const {
    return scaling == Scaling::kOffset || scaling == Scaling::kMinimum ||
           scaling == Scaling::kHalvesMinimum;
  }
  constexpr bool has_halves() const {
    return scaling == Scaling::kHalves || scaling == Scaling::kHalvesMinimum;
  }
  // Of a code once it has been looked up.
  constexpr int level_bits() const { return has_codebook ? 8 : bits; }
  constexpr int zero() const { return has_minimum() ? 0 : 1 << (level_bits() - 1); }
  // A block is the groups that share `scale` and `minimum`. A row is whole blocks.
  constexpr int block_groups() const {
    return scaling == Scaling::kPlain || scaling == Scaling::kOffset ? 1 : 8;
  }
};

}  // namespace longhaul
