// The vocabulary of AVX-512 with VNNI.

#include "kernels/cpu/avx512-inl.h"

constexpr ByteDot kByteDot = ByteDot::kUnsigned;

inline IntVec DotBytes(IntVec sums, IntVec codes, int32_t weights) {
  return reinterpret_cast<IntVec>(
      _mm512_dpbusd_epi32(Raw(sums), Raw(codes), _mm512_set1_epi32(weights)));
}

inline IntVec AddSums(IntVec totals, IntVec sums) { return totals + sums; }
