// Widens the keys or the values of an 8-bit block to floats, in the same order.

inline Vec ScalesOf(IntVec numbers) {
  const Vec scales = AsFloat(ShiftLeft(numbers, Q8Scale::kShift) + Q8Scale::kLeast);
  return numbers == Q8Scale::kNotFinite ? Splat(NAN) : scales;
}

// `bias`, if set, is what was taken from each key before its rotation.
inline void WidenKeys(const HeadShape& shape, const BlockRef& block, const float* bias,
                      int64_t ahead, float* out) {
  const int64_t tokens = shape.block_tokens;
  const int64_t pairs = shape.head_dim / 2;
  for (int64_t t = 0; t < tokens; t += kLanes) {
    const int8_t* codes = KeysOf<int8_t>(block.data) + t;
    IntVec numbers = {};
    for (int i = 0; i < Q8Scale::kBits; ++i) numbers |= (LoadBytes(codes + i * tokens) & 1) << i;
    const Vec scales = ScalesOf(numbers);
    for (int64_t i = 0; i < pairs; ++i) {
      const int64_t first = i * tokens;
      const int64_t second = (pairs + i) * tokens;
      Vec a = ToFloat(LoadBytes(codes + first)) * scales;
      Vec b = ToFloat(LoadBytes(codes + second)) * scales;
      if (t == 0) Prefetch(codes, ahead + 2 * first);
      if (bias != nullptr) {
        const uint64_t step = shape.rope.phase_steps()[i];
        const auto start = static_cast<uint32_t>((block.position + t) * step >> 32);
        const auto [cosine, sine] = TurnOf(start + reinterpret_cast<UintVec>(LaneNumbers()) *
                                                       static_cast<uint32_t>(step >> 32));
        a += MulAdd(Splat(bias[i]), cosine, -(bias[pairs + i] * sine));
        b += MulAdd(Splat(bias[pairs + i]), cosine, bias[i] * sine);
      }
      Store(out + t + first, a);
      Store(out + t + second, b);
    }
  }
}

inline void WidenValues(const HeadShape& shape, const BlockRef& block, int64_t tokens,
                        int64_t ahead, float* out) {
  const int64_t dim = shape.head_dim;
  const int8_t* codes = ValuesOf<int8_t>(shape, block.data);
  for (int64_t t = 0; t < tokens; ++t, codes += dim, out += dim) {
    // The product gathers the lowest bit of each byte in its highest byte.
    const uint64_t bits = Load<uint64_t>(codes) & 0x0101010101010101;
    const Vec scale = ScalesOf(IntVec{} + static_cast<int32_t>(bits * 0x0102040810204080 >> 56));
    for (int64_t i = 0; i < dim; i += kLine) Prefetch(codes, ahead + i);
    for (int64_t i = 0; i < dim; i += kLanes) Store(out + i, ToFloat(LoadBytes(codes + i)) * scale);
  }
}
