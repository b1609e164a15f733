// The kernels for AVX2 with FMA and F16C.
#include <immintrin.h>

#include "kernels/cpu/kernel_table.h"

namespace longhaul::cpu {

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma,f16c")
#endif

namespace avx2 {

constexpr std::string_view kName = "avx2";

#include "kernels/cpu/avx2-inl.h"

constexpr ByteDot kByteDot = ByteDot::kNarrow;

// Hides a sum from GCC, which would otherwise regroup a tile's additions, and spill every product.
inline IntVec Opaque(IntVec sums) {
  asm("" : "+v"(sums));
  return sums;
}

// With codes of n < 8 bits, 2^(7 - n) calls add less than 2^15 to each half.
inline IntVec DotBytes(IntVec sums, IntVec codes, int32_t weights) {
  const __m256i products = _mm256_maddubs_epi16(Raw(codes), _mm256_set1_epi32(weights));
  return Opaque(reinterpret_cast<IntVec>(_mm256_add_epi16(Raw(sums), products)));
}

inline IntVec AddSums(IntVec totals, IntVec sums) {
  const __m256i wide = _mm256_madd_epi16(Raw(sums), _mm256_set1_epi16(1));
  return Opaque(totals + reinterpret_cast<IntVec>(wide));
}

#include "kernels/cpu/kernels-inl.h"

}  // namespace avx2

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

const KernelTable& Avx2Kernels() { return avx2::kTable; }

}  // namespace longhaul::cpu
