// The kernels for 64-bit Arm with dot products, as from Cortex-A76 and Apple's M1 on.
#include <arm_neon.h>

#include "kernels/cpu/kernel_table.h"

namespace longhaul::cpu {

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("dotprod"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("arch=armv8.2-a+dotprod")
#endif

namespace neon {

constexpr std::string_view kName = "neon";
constexpr int kLanes = 4;
constexpr int kAccumulators = 24;

#include "kernels/cpu/vector-inl.h"

inline Vec MulAdd(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }

inline bool Any(IntVec mask) { return vmaxvq_u32(vreinterpretq_u32_s32(mask)) != 0; }

inline Vec LoadF16(const uint16_t* from) { return vcvt_f32_f16(Load<float16x4_t>(from)); }

inline void StoreF16(uint16_t* to, Vec value) {
  vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(value)));
}

inline IntVec LoadBytes(const int8_t* from) {
  const int8x8_t bytes = vreinterpret_s8_s32(vdup_n_s32(Load<int32_t>(from)));
  return vmovl_s16(vget_low_s16(vmovl_s8(bytes)));
}

inline ByteVec LookUp(const uint8_t* table, ByteVec indices) {
  return vqtbl1q_u8(vld1q_u8(table), indices);
}

constexpr ByteDot kByteDot = ByteDot::kSigned;

inline IntVec DotBytes(IntVec sums, IntVec codes, int32_t weights) {
  return vdotq_s32(sums, vreinterpretq_s8_s32(codes), vreinterpretq_s8_s32(vdupq_n_s32(weights)));
}

inline IntVec AddSums(IntVec totals, IntVec sums) { return totals + sums; }

#include "kernels/cpu/kernels-inl.h"

}  // namespace neon

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

const KernelTable& NeonKernels() { return neon::kTable; }

}  // namespace longhaul::cpu
