// The kernels for AVX-512 with BF16 and VNNI.
#include <immintrin.h>

#include "kernels/cpu/kernel_table.h"

namespace longhaul::cpu {

#ifdef __clang__
#pragma clang attribute push(                                                                \
    __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512bf16,avx512vnni,fma"))), \
    apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,avx512bf16,avx512vnni,fma")
#endif

namespace avx512_bf16 {
#include "kernels/cpu/avx512_bf16-inl.h"
}  // namespace avx512_bf16

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

const KernelTable& Avx512Bf16Kernels() { return avx512_bf16::kTable; }

}  // namespace longhaul::cpu
