// The vocabulary of AVX-512 with BF16 and VNNI. It is apart from avx512_bf16.cc so that the tests
// can also build it over emulated intrinsics, and run it on any processor.

constexpr std::string_view kName = "avx512_bf16";

#include "kernels/cpu/avx512_vnni-inl.h"

// Adds the products of both bf16 halves of each lane.
#define LONGHAUL_HAS_BF16_DOT
inline Vec DotBf16(IntVec a, IntVec b, Vec sums) {
  return _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
}

#include "kernels/cpu/kernels-inl.h"
