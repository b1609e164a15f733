// The vocabulary that the AVX-512 builds share.

constexpr int kLanes = 16;
constexpr int kAccumulators = 24;

#include "kernels/cpu/vector-inl.h"

inline __m512i Raw(IntVec value) { return reinterpret_cast<__m512i>(value); }

inline Vec MulAdd(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }

inline bool Any(IntVec mask) { return _mm512_test_epi32_mask(Raw(mask), Raw(mask)) != 0; }

// These take a full mask, since GCC 12's plain forms read an uninitialised vector and warn.
inline Vec LoadF16(const uint16_t* from) {
  return _mm512_maskz_cvtph_ps(0xFFFF, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}

inline void StoreF16(uint16_t* to, Vec value) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                      _mm512_maskz_cvtps_ph(0xFFFF, value, _MM_FROUND_TO_NEAREST_INT));
}

inline IntVec LoadBytes(const int8_t* from) {
  return reinterpret_cast<IntVec>(
      _mm512_maskz_cvtepi8_epi32(0xFFFF, _mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
}

inline ByteVec LookUp(const uint8_t* table, ByteVec indices) {
  return reinterpret_cast<ByteVec>(
      _mm512_shuffle_epi8(_mm512_maskz_broadcast_i32x4(
                              0xFFFF, _mm_loadu_si128(reinterpret_cast<const __m128i*>(table))),
                          reinterpret_cast<__m512i>(indices)));
}
