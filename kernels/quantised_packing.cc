#include "kernels/quantised_packing.h"

#include <array>
#include <bit>
#include <cstring>

#include "io/quantised.h"

namespace longhaul {
namespace {

constexpr int kQuads = QuantPanel::kQuads;
constexpr uint32_t kEachByte = 0x01010101;
using Words = std::array<uint32_t, kQuads>;

// Calls `visit(quad, from, bits, line, shift)` for each piece of a quad's codes: `bits` bits from
// bit `from`, which the line has from bit `shift`.
template <typename Visit>
void ForEachPiece(int bits, const Visit& visit) {
  const int low = QuantPanel::LowBits(bits);
  const int high = bits - low;
  for (int quad = 0; quad < kQuads; ++quad) {
    visit(quad, 0, low, quad * low / 8, quad * low % 8);
    if (high > 0) visit(quad, low, high, low + quad * high / 8, quad * high % 8);
  }
}

uint32_t Piece(uint32_t word, int from, int bits) {
  return word >> from & kEachByte * ((1 << bits) - 1);
}

// Offsets in a panel of the parts of one output's group.
struct Place {
  Place(const QuantPanel& layout, int64_t group, int lane) {
    const int groups = layout.format.block_groups();
    const int64_t block = group / groups * layout.block_bytes;
    const int64_t start = block + layout.header_bytes + group % groups * layout.group_bytes;
    words = start + 4 * lane;
    factors = start + layout.format.bits * QuantPanel::kLineBytes + 2 * lane;
    scale = layout.header_bytes > 0 ? block + 2 * lane : factors;
    minimum = scale + 2 * QuantPanel::kOutputs;
  }

  int64_t words;
  int64_t factors;
  int64_t scale;
  int64_t minimum;
};

}  // namespace

void PackPanel(DType type, int64_t inputs, std::span<const std::byte> rows, std::byte* panel) {
  const QuantPanel layout(TraitsOf(type).format);
  const int64_t row_bytes = BytesOf(type, inputs);
  const int64_t count = std::ssize(rows) / row_bytes;
  for (int64_t index = 0; index < inputs / kQuantGroup; ++index) {
    for (int lane = 0; lane < QuantPanel::kOutputs; ++lane) {
      const QuantGroup group =
          lane < count ? ReadGroup(type, &rows[lane * row_bytes], index) : QuantGroup{};
      const auto quads = std::bit_cast<Words>(group.codes);
      Words lines = {};
      ForEachPiece(layout.format.bits, [&](int quad, int from, int bits, int line, int shift) {
        lines[line] |= Piece(quads[quad], from, bits) << shift;
      });
      const Place place(layout, index, lane);
      for (int line = 0; line < layout.format.bits; ++line) {
        std::memcpy(panel + place.words + line * QuantPanel::kLineBytes, &lines[line], 4);
      }
      std::memcpy(panel + place.scale, &group.scale, 2);
      if (layout.header_bytes == 0) continue;
      std::memcpy(panel + place.minimum, &group.minimum, 2);
      if (layout.format.block_groups() == 1) continue;
      panel[place.factors] = static_cast<std::byte>(group.first);
      panel[place.factors + 1] = static_cast<std::byte>(group.second);
    }
  }
}

void DecodePanelRow(DType type, const std::byte* panel, int lane, std::span<float> out) {
  const QuantPanel layout(TraitsOf(type).format);
  for (int64_t index = 0; index < std::ssize(out) / kQuantGroup; ++index) {
    const Place place(layout, index, lane);
    Words quads = {};
    ForEachPiece(layout.format.bits, [&](int quad, int from, int bits, int line, int shift) {
      uint32_t word = 0;
      std::memcpy(&word, panel + place.words + line * QuantPanel::kLineBytes, 4);
      quads[quad] |= Piece(word, shift, bits) << from;
    });
    QuantGroup group = {.codes = std::bit_cast<decltype(group.codes)>(quads)};
    std::memcpy(&group.scale, panel + place.scale, 2);
    if (layout.header_bytes > 0) std::memcpy(&group.minimum, panel + place.minimum, 2);
    if (layout.format.block_groups() > 1) {
      group.first = static_cast<int8_t>(panel[place.factors]);
      group.second = static_cast<int8_t>(panel[place.factors + 1]);
    }
    group.Decode(layout.format, &out[index * kQuantGroup]);
  }
}

}  // namespace longhaul
