// Rotation, and the storing of keys and values.

struct Turn {
  Vec cosine;
  Vec sine;
};

// `phase` is in 2^-32 turns.
[[gnu::always_inline]] inline Turn TurnOf(UintVec phase) {
  // The nearest quarter turn, and Taylor series for what is left.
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
  return {(quarter & 2) != 0 ? -c : c, (quarter & 2) != 0 ? -s : s};
}

inline void Angles(const Rope& rope, int64_t position, float* cosines, float* sines) {
  const int64_t pairs = rope.pairs();
  uint32_t phases[kMaxHeadDim / 2];
  for (int64_t i = 0; i < pairs; ++i) {
    phases[i] = (static_cast<uint64_t>(position) * rope.phase_steps()[i]) >> 32;
  }
  for (int64_t i = pairs; i % kLanes != 0; ++i) phases[i] = 0;

  for (int64_t i = 0; i < pairs; i += kLanes) {
    const auto [cosine, sine] = TurnOf(Load<UintVec>(phases + i));
    Store(cosines + i, cosine);
    Store(sines + i, sine);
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

// It saturates `in` in place.
template <typename Element>
void Encode(float* in, int64_t dim, Element* out) {
  for (int64_t i = 0; i < dim; i += kLanes) {
    Store(in + i, Min(Splat(kMaxF16), Max(Splat(-kMaxF16), Load(in + i))));
    if constexpr (sizeof(Element) == 2) StoreF16(out + i, Load(in + i));
  }
  if constexpr (sizeof(Element) == 1) EncodeQ8Row(in, dim, out);
}

// It overwrites `key`.
template <typename Element>
void StoreToken(const HeadShape& shape, float* key, const float* value, int64_t token,
                std::byte* data) {
  const int64_t dim = shape.head_dim;
  auto* block = reinterpret_cast<Element*>(data);
  Element encoded[kMaxHeadDim];
  Encode(key, dim, encoded);
  for (int64_t i = 0; i < dim; ++i) block[i * shape.block_tokens + token] = encoded[i];
  std::copy_n(value, dim, key);
  Encode(key, dim, block + (shape.block_tokens + token) * dim);
}

inline void AppendKv(const HeadShape& shape, const float* projections, const float* key_bias,
                     const KvTarget& target) {
  const int64_t dim = shape.head_dim;
  const auto store = shape.q8 ? StoreToken<int8_t> : StoreToken<uint16_t>;
  Rotation rotation;
  Angles(shape.rope, target.position, rotation.cosines, rotation.sines);
  for (int64_t head = 0; head < shape.kv_heads; ++head) {
    const float* key = projections + (shape.heads + head) * dim;
    const float* value = key + shape.kv_heads * dim;
    float turned[kMaxHeadDim];
    if (key_bias != nullptr) {
      for (int64_t i = 0; i < dim; ++i) turned[i] = key[i] - key_bias[head * dim + i];
      key = turned;
    }
    rotation.Apply(key, dim / 2, 1, turned);
    store(shape, turned, value, target.position % shape.block_tokens, target.blocks[head]);
  }
}
