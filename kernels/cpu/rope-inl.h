// Rotation.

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
