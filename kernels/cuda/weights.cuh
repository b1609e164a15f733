// Eight neighbouring weights of one output, as a lane fetches them. Loading is apart from
// unpacking, so that a kernel can have several loads in flight.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/ptx.cuh"

namespace longhaul::cuda {

// kBits is that of a quantised matrix, which quantised_panel.h lays out.
template <int kBits>
class EightWeights {
 public:
  // `first` is a multiple of 8.
  __device__ void Load(const MatrixView& matrix, int output, int first) {
    const QuantPanel& layout = matrix.panel;
    const int lane = output % QuantPanel::kOutputs;
    const int group = first / kQuantGroup;
    const bool has_offset = layout.format.scaling == Scaling::kOffset;
    const int block_shift = layout.header_bytes > 0 && !has_offset ? 3 : 0;
    const int64_t blocks =
        int64_t{output / QuantPanel::kOutputs} * (matrix.inputs / kQuantGroup >> block_shift) +
        (group >> block_shift);
    const auto* block = static_cast<const uint8_t*>(matrix.data) + blocks * layout.block_bytes;
    const uint8_t* lines =
        block + layout.header_bytes + (group & ((1 << block_shift) - 1)) * layout.group_bytes;
    const auto word = [&](int line) {
      return __ldcs(reinterpret_cast<const uint32_t*>(lines + line * QuantPanel::kLineBytes) +
                    lane);
    };
    const int quad = QuadOf(first);
    low_ = word(quad * kLowBits / 8);
    if constexpr (kBits == 8 || kHighBits > 0)
      high_ = word(kBits == 8 ? quad + 1 : kLowBits + quad * kHighBits / 8);
    // With factors of 1 and -1, an offset is a minimum.
    factors_ =
        has_offset
            ? 0xFF01
            : reinterpret_cast<const uint16_t*>(lines + kBits * QuantPanel::kLineBytes)[lane];
    if (layout.header_bytes == 0) return;
    scale_ = reinterpret_cast<const uint16_t*>(block)[lane];
    minimum_ = reinterpret_cast<const uint16_t*>(block)[QuantPanel::kOutputs + lane];
  }

  __device__ void Decode(const MatrixView& matrix, int first, float (&out)[8]) const {
    const QuantFormat& format = matrix.panel.format;
    const Scaling scaling = format.scaling;
    const int quad = QuadOf(first);
    const bool nibbles = kBits == 2;  // Only kHalvesMinimum has so few.
    const int half = nibbles || scaling == Scaling::kHalves ? quad / 4 : 0;
    const auto factor = [&](int which) {
      return static_cast<float>(nibbles ? factors_ >> (8 * half + 4 * which) & 15
                                        : static_cast<int8_t>(factors_ >> 8 * (half + which)));
    };
    const bool coded = kBits <= 4 && format.has_codebook;
    float step = scaling == Scaling::kPlain ? FromHalf(factors_) : FromHalf(scale_) * factor(0);
    if (coded) step *= format.codebook.unit;
    const bool centred = !nibbles && scaling != Scaling::kMinimum && scaling != Scaling::kOffset;
    const float offset = centred ? 0 : FromHalf(minimum_) * factor(1);
    // A code in the low bits of 2^23 is a float already, with no slow conversion.
    const float zero = 0x1p23F + (coded ? Codebook::kZero : centred ? 1 << (kBits - 1) : 0);
#pragma unroll
    for (int second = 0; second < 2; ++second) {
      uint32_t codes = second == 0 ? low_ : high_;
      if constexpr (kBits < 8) {
        codes = Field(low_, quad + second, kLowBits) | Field(high_, quad + second, kHighBits)
                                                           << kLowBits;
      }
      if (coded) codes = LookUp(format.codebook, codes);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float code = __uint_as_float(__byte_perm(codes, 0x4B000000, 0x7440 + i));
        out[4 * second + i] = fmaf(step, code - zero, -offset);
      }
    }
  }

  // In bf16, as the tensor cores take them.
  __device__ uint4 Operand(const MatrixView& matrix, int first) const {
    float w[8];
    Decode(matrix, first, w);
    return {PackPair<Type::kBf16>(w[0], w[1]), PackPair<Type::kBf16>(w[2], w[3]),
            PackPair<Type::kBf16>(w[4], w[5]), PackPair<Type::kBf16>(w[6], w[7])};
  }

 private:
  static constexpr int kLowBits = QuantPanel::LowBits(kBits);
  static constexpr int kHighBits = kBits - kLowBits;

  // A quad's bits, from the line that has them.
  __device__ static uint32_t Field(uint32_t line, int quad, int bits) {
    return line >> quad * bits % 8 & 0x01010101U * ((1 << bits) - 1);
  }

  // A permutation picks from eight bytes by a nibble each, so the fourth bit picks between two.
  __device__ static uint32_t LookUp(const Codebook& codebook, uint32_t codes) {
    const auto* words = reinterpret_cast<const uint32_t*>(codebook.codes);
    const uint32_t nibbles = __byte_perm(codes | codes >> 4, 0, 0x4420);
    return __byte_perm(__byte_perm(words[0], words[1], nibbles & 0x7777),
                       __byte_perm(words[2], words[3], nibbles & 0x7777),
                       0x3210 | (nibbles >> 1 & 0x4444));
  }

  __device__ static int QuadOf(int input) { return input % kQuantGroup / 4; }

  uint32_t low_ = 0;
  uint32_t high_ = 0;
  uint16_t factors_ = 0;
  uint16_t scale_ = 0;
  uint16_t minimum_ = 0;
};

// Of 16-bit floats.
template <>
class EightWeights<16> {
 public:
  __device__ void Load(const MatrixView& matrix, int output, int first) {
    // Read once, so they shouldn't push the inputs out of the cache.
    words_ = __ldcs(reinterpret_cast<const uint4*>(static_cast<const uint16_t*>(matrix.data) +
                                                   int64_t{output} * matrix.stride + first));
  }

  __device__ uint4 Operand(const MatrixView& /*matrix*/, int /*first*/) const { return words_; }

 private:
  uint4 words_ = {};
};

// Calls `launch` with an integral_constant of a quantised matrix's bits.
template <typename Launcher>
cudaError_t WithBitsOf(const MatrixView& matrix, const Launcher& launch) {
  switch (matrix.panel.format.bits) {
    case 2:
      return launch(std::integral_constant<int, 2>());
    case 3:
      return launch(std::integral_constant<int, 3>());
    case 4:
      return launch(std::integral_constant<int, 4>());
    case 5:
      return launch(std::integral_constant<int, 5>());
    case 6:
      return launch(std::integral_constant<int, 6>());
    default:
      return launch(std::integral_constant<int, 8>());
  }
}

}  // namespace longhaul::cuda
