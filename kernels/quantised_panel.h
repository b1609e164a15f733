// How every back end lays out a quantised matrix. This header is C++17, for the CUDA kernels.
//
// A matrix is a run of panels of 16 outputs, and a panel a run of blocks. Unless its type is plain,
// a block starts with its 16 scales and 16 minimums. A group is `bits` lines, then 16 halfwords:
// the scales of a plain type, or else `first` in the low byte and `second` in the high. kOffset has
// none.
//
// A line has a word for each output, and a word's bytes belong to a *quad*: four consecutive
// inputs. The first lines have the low 8, 4 or 2 bits of each quad in turn, from the lowest bit of
// their bytes up, and the others have any further bits in the same way. So a line, shifted and
// masked, is an operand of an integer dot product.
#pragma once

#include <cstddef>
#include <cstdint>

#include "io/quant_format.h"

namespace longhaul {

struct QuantPanel {
  static constexpr int kOutputs = 16;
  static constexpr int kLineBytes = 4 * kOutputs;
  static constexpr int kQuads = kQuantGroup / 4;

  constexpr explicit QuantPanel(const QuantFormat& format)
      : format(format),
        header_bytes(format.scaling == Scaling::kPlain ? 0 : 4 * kOutputs),
        group_bytes(format.bits * kLineBytes +
                    (format.scaling == Scaling::kOffset ? 0 : 2 * kOutputs)),
        block_bytes(header_bytes + format.block_groups() * group_bytes) {}

  static constexpr int LowBits(int bits) { return bits == 8 ? 8 : bits >= 4 ? 4 : 2; }

  constexpr int64_t Bytes(int64_t inputs) const {
    return inputs / kQuantGroup / format.block_groups() * block_bytes;
  }

  QuantFormat format;
  int header_bytes;
  int group_bytes;
  int block_bytes;
};

}  // namespace longhaul
