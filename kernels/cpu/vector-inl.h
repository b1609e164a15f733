// The part of the vector vocabulary that the compiler's generic vectors give, for kLanes lanes.
// An instruction set adds:
//   kAccumulators         how many vectors a tile may keep in registers
//   MulAdd(a, b, c)       a * b + c, fused if the processor can
//   Any(mask)
//   LoadF16, StoreF16
//   LoadBytes             signed, one to a lane
//   LookUp(table, indices) for each byte, one of a table's 16
//   DotBytes(sums, codes, weights)
//                         adds to each lane the products of its four codes with four signed bytes
//   kByteDot              which codes that takes
//   AddSums(totals, sums) adds its sums to int32 totals

using Vec = float __attribute__((vector_size(4 * kLanes)));
using IntVec = int32_t __attribute__((vector_size(4 * kLanes)));
using ByteVec = uint8_t __attribute__((vector_size(4 * kLanes)));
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

// Unsigned 16-bit integers, one to a lane.
inline IntVec LoadHalfwords(const void* from) {
  using Halfwords = uint16_t __attribute__((vector_size(2 * kLanes)));
  return __builtin_convertvector(Load<Halfwords>(from), IntVec);
}

// The nearest integers to values from -127 to 127. Anything else gives some value of a byte.
inline IntVec NearestBytes(Vec value) { return ShiftLeft(AsInt(value + 0x1.8p23F), 24) >> 24; }

template <int kDistance, int... kLane>
inline IntVec Swapped(IntVec value, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(value, value, (kLane ^ kDistance)...);
}

inline IntVec Plus(IntVec a, IntVec b) { return a + b; }
inline IntVec Larger(IntVec a, IntVec b) { return a > b ? a : b; }

// Combines all the lanes, in a tree.
template <IntVec (*kCombine)(IntVec, IntVec), int kDistance = kLanes / 2>
[[gnu::always_inline]] inline int32_t Fold(IntVec value) {
  value = kCombine(value, Swapped<kDistance>(value, std::make_integer_sequence<int, kLanes>()));
  if constexpr (kDistance > 1) return Fold<kCombine, kDistance / 2>(value);
  return value[0];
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

// Of whole vectors. Integers order magnitudes as floats do, and put a NaN above them all.
inline float LargestMagnitude(const float* values, int64_t count) {
  IntVec bits = {};
  for (int64_t i = 0; i < count; i += kLanes) {
    bits = Larger(bits, Load<IntVec>(values + i) & 0x7FFFFFFF);
  }
  return std::bit_cast<float>(Fold<Larger>(bits));
}
