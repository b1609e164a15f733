// The kernels for AVX-512 without BF16 or VNNI, as on Skylake.
#include <immintrin.h>

#include "kernels/cpu/kernel_table.h"

namespace longhaul::cpu {

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma"))), \
                             apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,fma")
#endif

namespace avx512 {

constexpr std::string_view kName = "avx512";

#include "kernels/cpu/avx512-inl.h"

constexpr ByteDot kByteDot = ByteDot::kNarrow;

// Hides a sum from GCC, which would otherwise regroup a tile's additions, and spill every product.
inline IntVec Opaque(IntVec sums) {
  asm("" : "+v"(sums));
  return sums;
}

// With codes of n < 8 bits, 2^(7 - n) calls add less than 2^15 to each half.
inline IntVec DotBytes(IntVec sums, IntVec codes, int32_t weights) {
  const __m512i products = _mm512_maddubs_epi16(Raw(codes), _mm512_set1_epi32(weights));
  return Opaque(reinterpret_cast<IntVec>(_mm512_add_epi16(Raw(sums), products)));
}

inline IntVec AddSums(IntVec totals, IntVec sums) {
  const __m512i wide = _mm512_madd_epi16(Raw(sums), _mm512_set1_epi16(1));
  return Opaque(totals + reinterpret_cast<IntVec>(wide));
}

#include "kernels/cpu/kernels-inl.h"

}  // namespace avx512

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

const KernelTable& Avx512Kernels() { return avx512::kTable; }

}  // namespace longhaul::cpu
