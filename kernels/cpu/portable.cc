// The kernels for any processor: four lanes, in the compiler's generic vectors.
#include "kernels/cpu/kernel_table.h"

namespace longhaul::cpu {
namespace portable {

constexpr std::string_view kName = "portable";
constexpr int kLanes = 4;
constexpr int kAccumulators = 12;

#include "kernels/cpu/vector-inl.h"

inline Vec MulAdd(Vec a, Vec b, Vec c) { return a * b + c; }

inline bool Any(IntVec mask) { return ((mask[0] | mask[1]) | (mask[2] | mask[3])) != 0; }

inline Vec LoadF16(const uint16_t* from) {
  const IntVec bits = {from[0], from[1], from[2], from[3]};
  const IntVec rest = bits & 0x7FFF;
  const IntVec normal = (rest << 13) + (rest >= 0x7C00 ? 224 << 23 : 112 << 23);
  const Vec magnitude = rest < 0x0400 ? ToFloat(rest) * 0x1p-24F : AsFloat(normal);
  return bits >= 0x8000 ? -magnitude : magnitude;
}

inline void StoreF16(uint16_t* to, Vec value) {
  for (int i = 0; i < kLanes; ++i) to[i] = FloatToF16(value[i]);
}

inline IntVec LoadBytes(const int8_t* from) { return IntVec{from[0], from[1], from[2], from[3]}; }

inline ByteVec LookUp(const uint8_t* table, ByteVec indices) {
  for (size_t i = 0; i < sizeof indices; ++i) indices[i] = table[indices[i]];
  return indices;
}

constexpr ByteDot kByteDot = ByteDot::kUnsigned;

inline IntVec DotBytes(IntVec sums, IntVec codes, int32_t weights) {
  for (int shift = 0; shift < 32; shift += 8) {
    sums += ((codes >> shift) & 0xFF) * static_cast<int8_t>(weights >> shift);
  }
  return sums;
}

inline IntVec AddSums(IntVec totals, IntVec sums) { return totals + sums; }

#include "kernels/cpu/kernels-inl.h"

}  // namespace portable

const KernelTable& PortableKernels() { return portable::kTable; }

}  // namespace longhaul::cpu
