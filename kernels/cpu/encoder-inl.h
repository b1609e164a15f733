// The operations on one row that a BERT-type encoder needs and a decoder doesn't. Each works in
// place.

// Lanes from `count` on become 0.
inline Vec KeepFirst(Vec value, int64_t count) {
  return LaneNumbers() < static_cast<int32_t>(std::min<int64_t>(count, kLanes)) ? value : Vec{};
}

inline void LayerNorm(float* row, int64_t width, const float* weight, const float* bias,
                      float epsilon) {
  Vec sums = {};
  for (int64_t i = 0; i < width; i += kLanes) sums += LoadFirst(row + i, width - i);
  const float mean = SumOf(sums) / static_cast<float>(width);
  Vec squares = {};
  for (int64_t i = 0; i < width; i += kLanes) {
    const Vec x = KeepFirst(LoadFirst(row + i, width - i) - mean, width - i);
    squares = MulAdd(x, x, squares);
  }
  const float factor = 1 / std::sqrt(SumOf(squares) / static_cast<float>(width) + epsilon);
  for (int64_t i = 0; i < width; i += kLanes) {
    const int64_t left = width - i;
    const Vec x = (LoadFirst(row + i, left) - mean) * factor;
    StoreFirst(row + i, MulAdd(x, LoadFirst(weight + i, left), LoadFirst(bias + i, left)), left);
  }
}

// x times the normal distribution's share below x. Its tail is formula 7.1.26 of Abramowitz and
// Stegun, which is within 1.5e-7.
inline void Gelu(float* row, int64_t width) {
  for (int64_t i = 0; i < width; i += kLanes) {
    const Vec x = LoadFirst(row + i, width - i);
    const Vec z = Max(x, -x) * (1 / std::numbers::sqrt2_v<float>);
    const Vec t = 1.0F / MulAdd(z, Splat(0.3275911F), Splat(1.0F));
    Vec series = Splat(1.061405429F);
    for (const float c : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F}) {
      series = MulAdd(series, t, Splat(c));
    }
    const Vec tail = series * t * Exp2(z * z * -kLog2E) * 0.5F;
    StoreFirst(row + i, x * (x > Vec{} ? 1.0F - tail : tail), width - i);
  }
}

inline void Softmax(float* row, int64_t width, float scale) {
  Vec highest = Splat(row[0]);
  int64_t at = 0;
  for (; at + kLanes <= width; at += kLanes) highest = Max(highest, Load(row + at));
  float best = MaxOf(highest);
  for (; at < width; ++at) best = std::max(best, row[at]);
  Vec sums = {};
  for (int64_t i = 0; i < width; i += kLanes) {
    const Vec x = Min(Vec{}, LoadFirst(row + i, width - i) - best);
    const Vec power = KeepFirst(Exp2(x * (scale * kLog2E)), width - i);
    sums += power;
    StoreFirst(row + i, power, width - i);
  }
  const float factor = 1 / SumOf(sums);
  for (int64_t i = 0; i < width; i += kLanes) {
    StoreFirst(row + i, LoadFirst(row + i, width - i) * factor, width - i);
  }
}
