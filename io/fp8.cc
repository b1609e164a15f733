#include "io/fp8.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "io/check.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

// Its bits, moved to an f16's places, give a number 2^8 times too small. It has no infinity.
float E4m3ToFloat(uint8_t bits) {
  if ((bits & 0x7F) == 0x7F) return NAN;
  return F16ToFloat(static_cast<uint16_t>((bits & 0x80) << 8 | (bits & 0x7F) << 7)) * 256;
}

// The side of which `tiles` cover `length`, or 0 if there is none. The last may be cut short.
int64_t TileSide(int64_t length, int64_t tiles) {
  if (tiles < 1 || length < 1) return 0;
  const auto side =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>((length + tiles - 1) / tiles)));
  return (length + side - 1) / side == tiles ? side : 0;
}

}  // namespace

Fp8Matrix::Fp8Matrix(const std::string& name, TensorInfo codes, TensorInfo scales)
    : codes_(std::move(codes)), scales_(std::move(scales)) {
  const std::vector<int64_t>& shape = codes_.shape;
  std::vector<int64_t> tiles = scales_.shape;
  if (tiles.size() <= 2 && shape.size() == 2 && shape[1] > 0 && codes_.bytes % shape[1] == 0 &&
      codes_.bytes / shape[1] == shape[0]) {
    tiles.resize(2, 1);
    tile_rows_ = TileSide(shape[0], tiles[0]);
    tile_columns_ = TileSide(shape[1], tiles[1]);
    tiles_across_ = tiles[1];
  }
  if (tile_rows_ > 0 && tile_columns_ > 0) return;
  throw Error(ErrorCode::kBadInput,
              fmt::format("tensor {} in {} has {} bytes of F8_E4M3 in the shape [{}], which scales "
                          "in the shape [{}] don't fit",
                          name, codes_.file.string(), codes_.bytes, fmt::join(shape, ", "),
                          fmt::join(scales_.shape, ", ")));
}

void Fp8Matrix::Read(const File& codes, const File& scales, int64_t offset_bytes,
                     std::span<std::byte> bytes) const {
  LONGHAUL_CHECK(offset_bytes % 2 == 0 && bytes.size() % 2 == 0);
  std::vector<std::byte> factors(scales_.bytes);
  scales.ReadAt(scales_.offset, factors);
  // The codes go in the upper half, which the results reach only once they have been used.
  const int64_t count = std::ssize(bytes) / 2;
  const std::span<std::byte> stored = bytes.last(count);
  codes.ReadAt(codes_.offset + offset_bytes / 2, stored);
  const int64_t width = codes_.shape[1];
  for (int64_t i = 0; i < count;) {
    const int64_t row = (offset_bytes / 2 + i) / width;
    const int64_t column = (offset_bytes / 2 + i) % width;
    const float factor = ReadElement(scales_.type, factors.data(),
                                     row / tile_rows_ * tiles_across_ + column / tile_columns_);
    const int64_t end =
        std::min({count, i + width - column, i + tile_columns_ - column % tile_columns_});
    for (; i < end; ++i)
      WriteElement(DType::kBf16, bytes.data(), i,
                   E4m3ToFloat(static_cast<uint8_t>(stored[i])) * factor);
  }
}

}  // namespace longhaul
