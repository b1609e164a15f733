// The avx512_bf16 kernels over SIMDe's portable intrinsics, so that every machine tests their
// logic.
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/dpbf16.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/test.h>

#include "tests/kernels/emulated_avx512.h"

namespace longhaul::cpu::emulated {

// Debian's SIMDe lacks these.
// NOLINTBEGIN(readability-identifier-naming)
inline __m512 _mm512_maskz_cvtph_ps(int /*mask*/, __m256i halves) {
  __m512 floats;
  for (int i = 0; i < 16; ++i) {
    floats[i] = ReadElement(DType::kF16, reinterpret_cast<const std::byte*>(&halves), i);
  }
  return floats;
}

inline __m256i _mm512_maskz_cvtps_ph(int /*mask*/, __m512 floats, int /*rounding*/) {
  __m256i halves;
  for (int i = 0; i < 16; ++i) {
    WriteElement(DType::kF16, reinterpret_cast<std::byte*>(&halves), i, floats[i]);
  }
  return halves;
}

inline __m512i _mm512_maskz_cvtepi8_epi32(int /*mask*/, __m128i bytes) {
  using Bytes = int8_t __attribute__((vector_size(16)));
  using Words = int32_t __attribute__((vector_size(64)));
  return reinterpret_cast<__m512i>(__builtin_convertvector(reinterpret_cast<Bytes>(bytes), Words));
}
// NOLINTEND(readability-identifier-naming)

#include "kernels/cpu/avx512_bf16-inl.h"

}  // namespace longhaul::cpu::emulated

namespace longhaul::testing {

const cpu::KernelTable& EmulatedAvx512Kernels() { return cpu::emulated::kTable; }

}  // namespace longhaul::testing
