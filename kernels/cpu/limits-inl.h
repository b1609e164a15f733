// Loops that do nothing but saturate one resource.

inline int64_t MultiplyAdds(int64_t rounds, float* result) {
  Vec sums[kAccumulators];
  for (int i = 0; i < kAccumulators; ++i) sums[i] = Splat(static_cast<float>(i));
  const Vec x = Splat(*result);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 32
    for (int i = 0; i < kAccumulators; ++i) {
#ifdef LONGHAUL_HAS_BF16_DOT
      sums[i] = DotBf16(AsInt(x), AsInt(x), sums[i]);
#else
      sums[i] = MulAdd(sums[i], x, x);
#endif
    }
  }
  for (int i = 1; i < kAccumulators; ++i) sums[0] += sums[i];
  *result = SumOf(sums[0]);
#ifdef LONGHAUL_HAS_BF16_DOT
  return rounds * kAccumulators * kLanes * 4;
#else
  return rounds * kAccumulators * kLanes * 2;
#endif
}

// Reads in four prefetched streams, which draws more from memory than one plain stream does.
inline uint32_t Stream(std::span<const std::byte> bytes) {
  constexpr int64_t kStreams = 4;
  const int64_t length = RoundDown(std::ssize(bytes) / kStreams, 64);
  UintVec mixed = {};
  for (int64_t at = 0; at < length; at += 64) {
    for (int64_t stream = 0; stream < kStreams; ++stream) {
      const std::byte* line = bytes.data() + stream * length + at;
      Prefetch(line, 1024);
      for (int64_t i = 0; i < 64; i += sizeof mixed) mixed ^= Load<UintVec>(line + i);
    }
  }
  uint32_t result = 0;
  for (int i = 0; i < kLanes; ++i) result ^= mixed[i];
  return result;
}
