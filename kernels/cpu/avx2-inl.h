// The vocabulary that both AVX2 builds share.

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

inline IntVec LoadBytes(const int8_t* from) {
  return reinterpret_cast<IntVec>(
      _mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}

inline ByteVec LookUp(const uint8_t* table, ByteVec indices) {
  return reinterpret_cast<ByteVec>(_mm256_shuffle_epi8(
      _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(table))),
      reinterpret_cast<__m256i>(indices)));
}
