// How every back end lays out a quantised matrix. This header is C++17, for the CUDA kernels.
//
// A matrix is a run of panels of 16 outputs, and a panel a run of blocks. A block of several groups
// starts with its 16 scales and 16 minimums. A group is `bits` lines, then 16 halfwords: the scales
// of a plain type, or else `first` in the low byte and `second` in the high.
//
// A line has a word for each output, and a word's bytes belong to a *quad*: four consecutive
// inputs. With 8 bits, line q is quad q. With fewer, line q / 2 has the low four bits of quad q, in
// its low nibbles if q is even. The lines after those four have the high bits of each quad in turn,
// from the lowest bit of their bytes up. So a line, masked, is an operand of an integer dot
// product.
#pragma once

#include <cstddef>
#include <cstdint>

#include "io/quant_format.h"

namespace longhaul {

struct QuantPanel {
  static constexpr int kOutputs = 16;
  static constexpr int kLineBytes = 4 * kOutputs;
  static constexpr int kQuads = kQuantGroup / 4;

  constexpr explicit QuantPanel(QuantFormat format)
      : format(format),
        header_bytes(format.block_groups() > 1 ? 4 * kOutputs : 0),
        group_bytes(format.bits * kLineBytes + 2 * kOutputs),
        block_bytes(header_bytes + format.block_groups() * group_bytes) {}

  constexpr int64_t Bytes(int64_t inputs) const {
    return inputs / kQuantGroup / format.block_groups() * block_bytes;
  }

  QuantFormat format;
  int header_bytes;
  int group_bytes;
  int block_bytes;
};

}  // namespace longhaul
