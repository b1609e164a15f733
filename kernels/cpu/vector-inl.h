// The part of the vector vocabulary that the compiler's generic vectors give, for kLanes lanes.
// An instruction set adds:
//   kAccumulators         how many vectors a tile may keep in registers
//   MulAdd(a, b, c)       a * b + c, fused if the processor can
//   Any(mask)
//   LoadF16, StoreF16
//   DotBytes(sums, codes, weights)
//                         adds to each lane the products of its four codes (0 to 15) with four
//                         signed bytes; WidenSums turns up to eight calls' sums into int32

using Vec = float __attribute__((vector_size(4 * kLanes)));
using IntVec = int32_t __attribute__((vector_size(4 * kLanes)));
using UintVec = uint32_t __attribute__((vector_size(4 * kLanes)));

template <typename V = Vec>
inline V Load(const void* from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

inline void Store(float* to, Vec value) { std::memcpy(to, &value, sizeof value); }

// The first `count` lanes, for the ends of rows. The others load as 0.
inline Vec LoadFirst(const float* from, int64_t count) {
  if (count >= kLanes) return Load(from);
  Vec value = {};
  for (int i = 0; i < count; ++i) value[i] = from[i];
  return value;
}

inline void StoreFirst(float* to, Vec value, int64_t count) {
  if (count >= kLanes) return Store(to, value);
  for (int i = 0; i < count; ++i) to[i] = value[i];
}

inline Vec Splat(float value) { return value - Vec{}; }
inline Vec AsFloat(IntVec bits) { return reinterpret_cast<Vec>(bits); }
inline IntVec AsInt(Vec value) { return reinterpret_cast<IntVec>(value); }
inline Vec ToFloat(IntVec value) { return __builtin_convertvector(value, Vec); }

inline IntVec ShiftLeft(IntVec value, int bits) {
  return reinterpret_cast<IntVec>(reinterpret_cast<UintVec>(value) << bits);
}

// A NaN in `b` comes through.
inline Vec Max(Vec a, Vec b) { return a > b ? a : b; }
inline Vec Min(Vec a, Vec b) { return a < b ? a : b; }

inline IntVec LaneNumbers() {
  static constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return Load<IntVec>(kNumbers);
}

inline float SumOf(Vec value) {
  float sum = value[0];
  for (int i = 1; i < kLanes; ++i) sum += value[i];
  return sum;
}

inline float MaxOf(Vec value) {
  float best = value[0];
  for (int i = 1; i < kLanes; ++i) best = best > value[i] ? best : value[i];
  return best;
}
