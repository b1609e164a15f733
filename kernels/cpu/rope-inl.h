// Rotation, and the storing of keys and values.

inline void Angles(const Rope& rope, int64_t position, float* cosines, float* sines) {
  const int64_t pairs = rope.pairs();
  uint32_t phases[kMaxHeadDim / 2];  // In 2^-32 turns.
  for (int64_t i = 0; i < pairs; ++i) {
    phases[i] = (static_cast<uint64_t>(position) * rope.phase_steps()[i]) >> 32;
  }
  for (int64_t i = pairs; i % kLanes != 0; ++i) phases[i] = 0;

  for (int64_t i = 0; i < pairs; i += kLanes) {
    // The nearest quarter turn, and Taylor series for what is left.
    const auto phase = Load<UintVec>(phases + i);
    const UintVec quarter = (phase + (1U << 29)) >> 30;
    const Vec x = ToFloat(reinterpret_cast<IntVec>(phase - (quarter << 30))) *
                  (std::numbers::pi_v<float> * 0x1p-31F);
    const Vec square = x * x;
    Vec sine = Splat(1.0F / 362880);
    for (const float c : {-1.0F / 5040, 1.0F / 120, -1.0F / 6, 1.0F}) {
      sine = MulAdd(sine, square, Splat(c));
    }
    sine *= x;
    Vec cosine = Splat(1.0F / 40320);
    for (const float c : {-1.0F / 720, 1.0F / 24, -0.5F, 1.0F}) {
      cosine = MulAdd(cosine, square, Splat(c));
    }
    const Vec c = (quarter & 1) != 0 ? -sine : cosine;
    const Vec s = (quarter & 1) != 0 ? cosine : sine;
    Store(cosines + i, (quarter & 2) != 0 ? -c : c);
    Store(sines + i, (quarter & 2) != 0 ? -s : s);
  }
}

struct Rotation {
  float cosines[kMaxHeadDim / 2];
  float sines[kMaxHeadDim / 2];

  void Apply(const float* head, int64_t pairs, float scale, float* out) const {
    for (int64_t i = 0; i < pairs; i += kLanes) {
      const Vec a = LoadFirst(head + i, pairs - i) * scale;
      const Vec b = LoadFirst(head + pairs + i, pairs - i) * scale;
      const Vec c = Load(cosines + i);
      const Vec s = Load(sines + i);
      StoreFirst(out + i, MulAdd(a, c, -(b * s)), pairs - i);
      StoreFirst(out + pairs + i, MulAdd(b, c, a * s), pairs - i);
    }
  }
};

inline void StoreSaturated(const float* in, int64_t count, uint16_t* out) {
  for (int64_t i = 0; i < count; i += kLanes) {
    StoreF16(out + i, Min(Splat(kMaxF16), Max(Splat(-kMaxF16), Load(in + i))));
  }
}

inline void AppendKv(const HeadShape& shape, const float* projections, const KvTarget& target) {
  const int64_t dim = shape.head_dim;
  const int64_t tokens = shape.block_tokens;
  const int64_t token = target.position % tokens;
  Rotation rotation;
  Angles(shape.rope, target.position, rotation.cosines, rotation.sines);
  for (int64_t head = 0; head < shape.kv_heads; ++head) {
    const float* key = projections + (shape.heads + head) * dim;
    auto* block = reinterpret_cast<uint16_t*>(target.blocks[head]);
    float rotated[kMaxHeadDim];
    uint16_t halves[kMaxHeadDim];
    rotation.Apply(key, dim / 2, 1, rotated);
    StoreSaturated(rotated, dim, halves);
    for (int64_t i = 0; i < dim; ++i) block[i * tokens + token] = halves[i];
    StoreSaturated(key + shape.kv_heads * dim, dim, block + (tokens + token) * dim);
  }
}
