// How a quantised type spells its weights. This header is C++17, for the CUDA kernels.
#pragma once

namespace longhaul {

// The consecutive weights of a row that share their scales.
inline constexpr int kQuantGroup = 32;

// What a code stands for. `scale` and `minimum` are f16, and `first` and `second` signed bytes.
enum class Scaling {
  kPlain,    // scale * (code - zero)
  kMinimum,  // scale * first * code - minimum * second
  kHalves,   // scale * (first or second, by the half of the group) * (code - zero)
};

struct QuantFormat {
  int bits = 0;  // Of a code, which is unsigned.
  Scaling scaling = Scaling::kPlain;

  constexpr int zero() const { return scaling == Scaling::kMinimum ? 0 : 1 << (bits - 1); }
  // A block is the groups that share `scale` and `minimum`. A row is whole blocks.
  constexpr int block_groups() const { return scaling == Scaling::kPlain ? 1 : 8; }
};

}  // namespace longhaul
