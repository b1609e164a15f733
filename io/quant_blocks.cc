// Where each quantised type of GGUF keeps the parts of a group, within its block.
#include <cmath>
#include <cstring>
#include <string_view>

#include "io/check.h"
#include "io/lattices.h"
#include "io/quantised.h"

namespace longhaul {
namespace {

constexpr int kHalfCodes = kQuantGroup / 2;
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

// Bit i of the word is the fifth bit of code i.
void AddFifthBits(uint32_t bits, Codes& codes) {
  for (int i = 0; i < kQuantGroup; ++i) codes[i] |= (bits >> i & 1) << 4;
}

int Nibble(const uint8_t* from, int index) { return from[index / 2] >> index % 2 * 4 & 15; }

// Byte i of 16 has code i in its low half, and code i + 16 in its high half.
void AddNibbles(const uint8_t* from, Codes& codes) {
  const auto bytes = Read<std::array<uint8_t, kHalfCodes>>(from);
  for (int i = 0; i < kHalfCodes; ++i) {
    codes[i] = bytes[i] & 15;
    codes[kHalfCodes + i] = bytes[i] >> 4;
  }
}

// Q4_K and Q5_K: the scale, the minimum, sixteen 6-bit factors in 12 bytes, Q5_K's fifth bits, then
// the nibbles of two groups in each 32 bytes.
void ReadWithMinimum(const uint8_t* block, int index, bool five_bits, QuantGroup& group) {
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
void ReadQ6K(const uint8_t* block, int index, QuantGroup& group) {
  AddBits(block + index / 4 * 64 + index % 2 * 32, index / 2 % 2 * 4, 4, 0, group.codes);
  AddBits(block + 128 + index / 4 * 32, index % 4 * 2, 2, 4, group.codes);
  group.first = Read<int8_t>(block + 192 + 2 * index);
  group.second = Read<int8_t>(block + 193 + 2 * index);
  group.scale = Read<uint16_t>(block + 208);
}

// Q2_K: 16 bytes of factors, 64 of codes, the scale and the minimum.
void ReadQ2K(const uint8_t* block, int index, QuantGroup& group) {
  group.first = Read<int8_t>(block + 2 * index);
  group.second = Read<int8_t>(block + 2 * index + 1);
  AddBits(block + 16 + index / 4 * 32, index % 4 * 2, 2, 0, group.codes);
  group.scale = Read<uint16_t>(block + 80);
  group.minimum = Read<uint16_t>(block + 82);
}

// Q3_K: 32 bytes of third bits, 64 of the two low bits, sixteen 6-bit factors in 12, then the
// scale.
void ReadQ3K(const uint8_t* block, int index, QuantGroup& group) {
  AddBits(block, index, 1, 2, group.codes);
  AddBits(block + 32 + index / 4 * 32, index % 4 * 2, 2, 0, group.codes);
  const auto factor = [&](int half) {
    const int low = block[96 + half % 8] >> half / 8 * 4 & 15;
    const int high = block[104 + half % 4] >> half / 4 * 2 & 3;
    return static_cast<int8_t>((low | high << 4) - 32);
  };
  group.first = factor(2 * index);
  group.second = factor(2 * index + 1);
  group.scale = Read<uint16_t>(block + 108);
}

// IQ4_XS: the scale, the factors' two high bits in 2 bytes and their low four in 4, then nibbles.
void ReadIq4Xs(const uint8_t* block, int index, QuantGroup& group) {
  const int high = Read<uint16_t>(block + 2) >> 2 * index & 3;
  group.first = static_cast<int8_t>((Nibble(block + 4, index) | high << 4) - 32);
  AddNibbles(block + 8 + 16 * index, group.codes);
}

// In the IQ2 and IQ3 types, eight weights are one point of a lattice or two, and eight signs. They
// become a code apiece, whose top bit is the sign.
template <int kCoordinates, typename Point, typename Signs>
void AddPoints(std::string_view lattice, const Point& point, const Signs& signs, Codes& codes) {
  constexpr int kSignBit = kCoordinates == 8 ? 2 : 3;
  for (int first = 0; first < kQuantGroup; first += kCoordinates) {
    const char* digits = &lattice[point(first / kCoordinates) * kCoordinates];
    const uint32_t own = signs(first / 8) >> first % 8;
    for (int i = 0; i < kCoordinates; ++i)
      codes[first + i] = (digits[i] - '0') | (own >> i & 1) << kSignBit;
  }
}

// Seven signs are stored, and the eighth makes the number of negatives even.
uint32_t EvenSigns(uint32_t bits) { return (bits & 127) | std::popcount(bits & 127) << 7; }

int8_t OddFactor(uint32_t nibble) { return static_cast<int8_t>(2 * nibble + 1); }

// IQ2_XXS and IQ3_XXS give a group a byte for each point, and a word of 28 signs and a factor.
template <int kCoordinates>
void ReadXxs(std::string_view lattice, const uint8_t* points, uint32_t word, QuantGroup& group) {
  group.first = group.second = OddFactor(word >> 28);
  AddPoints<kCoordinates>(
      lattice, [&](int i) { return points[i]; }, [&](int i) { return EvenSigns(word >> 7 * i); },
      group.codes);
}

// IQ2_XS: the scale, 32 halfwords of a point and its signs, then a nibble for each half of a group.
void ReadIq2Xs(const uint8_t* block, int index, QuantGroup& group) {
  const auto parts = Read<std::array<uint16_t, 4>>(block + 2 + 8 * index);
  AddPoints<8>(
      kIq2XsLattice, [&](int i) { return parts[i] & 511; },
      [&](int i) { return EvenSigns(parts[i] >> 9); }, group.codes);
  group.first = OddFactor(Nibble(block + 66, 2 * index));
  group.second = OddFactor(Nibble(block + 66, 2 * index + 1));
}

// IQ2_S: the scale, 32 bytes of points, 32 of signs, 8 of the points' high bits, then 16 nibbles.
void ReadIq2S(const uint8_t* block, int index, QuantGroup& group) {
  AddPoints<8>(
      kIq2SLattice,
      [&](int i) { return block[2 + 4 * index + i] | (block[66 + index] >> 2 * i & 3) << 8; },
      [&](int i) { return block[34 + 4 * index + i]; }, group.codes);
  group.first = OddFactor(Nibble(block + 74, 2 * index));
  group.second = OddFactor(Nibble(block + 74, 2 * index + 1));
}

// IQ3_S: the scale, 64 bytes of points, 8 of their high bits, 32 of signs, then 8 nibbles.
void ReadIq3S(const uint8_t* block, int index, QuantGroup& group) {
  AddPoints<4>(
      kIq3SLattice,
      [&](int i) { return block[2 + 8 * index + i] | (block[66 + index] >> i & 1) << 8; },
      [&](int i) { return block[74 + 4 * index + i]; }, group.codes);
  group.first = OddFactor(Nibble(block + 106, index));
}

}  // namespace

QuantGroup ReadGroup(DType type, const std::byte* row, int64_t group) {
  const TypeTraits& traits = TraitsOf(type);
  const int groups = traits.format.block_groups();
  const auto* block = reinterpret_cast<const uint8_t*>(row) + group / groups * traits.block_bytes;
  const auto index = static_cast<int>(group % groups);
  QuantGroup result = {.scale = Read<uint16_t>(block)};  // Most types start with it.
  switch (type) {
    case DType::kQ8:
      result.codes = Read<Codes>(block + 2);
      for (uint8_t& code : result.codes) code ^= 0x80;
      break;
    case DType::kQ4:
    case DType::kQ5:
    case DType::kQ4Offset:
    case DType::kQ5Offset:
    case DType::kIq4Nl: {
      // The scale, any minimum, any fifth bits, then the nibbles.
      const uint8_t* nibbles = block + traits.block_bytes - kHalfCodes;
      AddNibbles(nibbles, result.codes);
      if (traits.format.bits == 5) AddFifthBits(Read<uint32_t>(nibbles - 4), result.codes);
      if (traits.format.has_minimum()) result.minimum = Read<uint16_t>(block + 2);
      break;
    }
    case DType::kMxfp4:
      // Its levels are twice the numbers of the standard, whose scale is 2^(byte - 127).
      result.scale = FloatToF16(std::ldexp(1 / traits.format.codebook.unit, block[0] - 128));
      AddNibbles(block + 1, result.codes);
      break;
    case DType::kQ4K:
    case DType::kQ5K:
      ReadWithMinimum(block, index, type == DType::kQ5K, result);
      break;
    case DType::kQ6K:
      ReadQ6K(block, index, result);
      break;
    case DType::kQ3K:
      ReadQ3K(block, index, result);
      break;
    case DType::kQ2K:
      ReadQ2K(block, index, result);
      break;
    case DType::kIq4Xs:
      ReadIq4Xs(block, index, result);
      break;
    case DType::kIq3S:
      ReadIq3S(block, index, result);
      break;
    case DType::kIq3Xxs:
      ReadXxs<4>(kIq3XxsLattice, block + 2 + 8 * index, Read<uint32_t>(block + 66 + 4 * index),
                 result);
      break;
    case DType::kIq2S:
      ReadIq2S(block, index, result);
      break;
    case DType::kIq2Xs:
      ReadIq2Xs(block, index, result);
      break;
    case DType::kIq2Xxs:
      ReadXxs<8>(kIq2XxsLattice, block + 2 + 8 * index, Read<uint32_t>(block + 6 + 8 * index),
                 result);
      break;
    case DType::kF32:
    case DType::kF16:
    case DType::kBf16:
      LONGHAUL_CHECK(IsQuantised(type));
  }
  return result;
}

}  // namespace longhaul
