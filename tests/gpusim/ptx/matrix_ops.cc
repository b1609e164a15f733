// ldmatrix and mma.
//
// Both work in 8x8 tiles of 16-bit values, one register each: lane 4r + c holds elements 2c and
// 2c + 1 of row r. A is four tiles (top left, bottom left, top right, bottom right), and B is two,
// transposed. Of the sums, lane 4r + c holds columns 2c and 2c + 1 of row r, then of row r + 8.
#include <cstring>

#include "tests/gpusim/ptx/half.h"
#include "tests/gpusim/ptx/opcode.h"
#include "tests/gpusim/ptx/warp.h"

namespace gpusim {
namespace {

template <bool kTransposed>
void LoadTiles(Warp& warp, const Instruction& in, uint32_t) {
  const uint32_t row_lanes = kAllLanes >> (kLanes - 8 * in.results);
  const Pointers rows =
      Resolve(warp, in.space, Access::kRead, in.operands[in.results], in.offsets[0], row_lanes, 16);
  for (int i = 0; i < in.results; ++i) {
    uint16_t tile[8][8];
    for (int row = 0; row < 8; ++row) std::memcpy(tile[row], rows[8 * i + row], 16);
    Row& out = warp.registers[in.operands[i].row];
    if constexpr (kTransposed) {
      for (int r = 0; r < 8; ++r) {
        for (int c = 0; c < 4; ++c) out[4 * r + c] = tile[2 * c][r] | tile[2 * c + 1][r] << 16;
      }
    } else {
      std::memcpy(out.words, tile, sizeof(tile));
    }
  }
}

using Floats = float __attribute__((vector_size(32)));

template <float (*kWiden)(uint32_t)>
void Multiply(Warp& warp, const Instruction& in, uint32_t) {
  float tiles[6][2][kLanes];  // [register][low or high half][lane]
  for (int i = 0; i < 6; ++i) {
    const Values<uint32_t> pairs = warp.Read(in.operands[4 + i]);
    for (int lane = 0; lane < kLanes; ++lane) {
      tiles[i][0][lane] = kWiden(pairs[lane]);
      tiles[i][1][lane] = kWiden(pairs[lane] >> 16);
    }
  }
  // A row of B or of the sums is kept as its even columns, then its odd ones.
  Floats b[16];
  for (int k = 0; k < 16; ++k) {
    const float* at = &tiles[4 + k / 8][k % 2][k % 8 / 2];
    b[k] = Floats{at[0], at[8], at[16], at[24], at[4], at[12], at[20], at[28]};
  }
  Row sums[4];
  for (int half = 0; half < 2; ++half) {
    Floats rows[8] = {};
    for (int k = 0; k < 16; ++k) {
      const float* a = &tiles[half + k / 8 * 2][k % 2][k % 8 / 2];
      for (int r = 0; r < 8; ++r) rows[r] += a[4 * r] * b[k];
    }
    for (int r = 0; r < 8; ++r) {
      const auto* bytes = reinterpret_cast<const std::byte*>(&rows[r]);
      std::memcpy(&sums[2 * half][4 * r], bytes, 16);
      std::memcpy(&sums[2 * half + 1][4 * r], bytes + 16, 16);
    }
  }
  for (int i = 0; i < 4; ++i) {
    const Values<float> products{&sums[i]};
    const Values<float> c = warp.Read<float>(in.operands[10 + i]);
    for (int lane = 0; lane < kLanes; ++lane) {
      sums[i][lane] = std::bit_cast<uint32_t>(products[lane] + c[lane]);
    }
  }
  for (int i = 0; i < 4; ++i) warp.registers[in.operands[i].row] = sums[i];
}

}  // namespace

Handler DecodeMatrix(Opcode& op, Instruction& in) {
  if (!op.Take("sync") || !op.Take("aligned")) return nullptr;
  in.flow = Flow::kWholeWarp;
  if (op.name() == "ldmatrix" && op.Take("m8n8") && op.TakeOneOf({"x1", "x2", "x4"}) >= 0) {
    if (op.TakeOneOf({"shared", "shared::cta"}) >= 0) in.space = Space::kShared;
    return op.Take("trans") ? LoadTiles<true> : LoadTiles<false>;
  }
  constexpr Type kF32{Type::kFloat, 32};
  if (op.name() != "mma" || !op.Take("m16n8k16") || !op.Take("row") || !op.Take("col") ||
      op.type(0) != kF32 || op.type(3) != kF32 || op.type(1).bits != 16) {
    return nullptr;
  }
  return op.type(1).kind == Type::kBfloat ? Multiply<FromBf16> : Multiply<FromF16>;
}

}  // namespace gpusim
