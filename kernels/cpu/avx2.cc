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
constexpr int kLanes = 8;
constexpr int kAccumulators = 12;

#include "kernels/cpu/vector-inl.h"

inline __m256i Raw(IntVec value) { return reinterpret_cast<__m256i>(value); }

inline Vec MulAdd(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }

inline bool Any(IntVec mask) { return _mm256_movemask_ps(AsFloat(mask)) != 0; }

inline Vec LoadF16(const uint16_t* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}

inline void StoreF16(uint16_t* to, Vec value) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                   _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

// The sums are pairs of 16-bit halves: eight calls add at most 8 * 2 * 15 * 127 to each.
inline IntVec DotBytes(IntVec sums, IntVec codes, int32_t weights) {
  const __m256i products = _mm256_maddubs_epi16(Raw(codes), _mm256_set1_epi32(weights));
  return reinterpret_cast<IntVec>(_mm256_add_epi16(Raw(sums), products));
}

inline IntVec WidenSums(IntVec sums) {
  return reinterpret_cast<IntVec>(_mm256_madd_epi16(Raw(sums), _mm256_set1_epi16(1)));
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
