// The coarse half of a long scan. A strip's sketch has only the sign of each channel, and from that
// a sieve picks the few slices that are worth scoring.

// In an index of so many full pages, each query head scores one slice in this many: those of about
// 32K tokens. Up to 128K, where sifting would save nothing, it scores them all.
inline int64_t SlicesPerSifted(const HeadShape& shape, int64_t pages) {
  const int64_t tokens = pages * kIndexPageBlocks * shape.block_tokens;
  return tokens <= 128 << 10 ? 1 : std::min<int64_t>(64, tokens / (32 << 10));
}

// Slice numbers.
struct SliceList {
  uint8_t numbers[kMaxBlockTokens];
  int count = 0;
};

// For kHeads query heads. A token's *agreement* with one is the weight of the channels on which
// they have the same sign, out of about 255. A slice passes if any token in it agrees enough with
// any head. kWords is the words of a representative, or 0 for any number.
template <int kHeads, int kWords>
class Sieve {
 public:
  // The thresholds come from a sample of the first `pages`, so every part of a scan has the same.
  Sieve(const HeadShape& shape, const ScanQuery* queries, const Selection& selection,
        const Voter& voter, int64_t pages)
      : shape_(shape), period_(std::max<int64_t>(sizeof(ByteVec), shape.block_tokens)) {
    for (int h = 0; h < kHeads; ++h) FillTables(queries[h].weights, tables_[h]);

    constexpr int64_t kSamplePages = 64;
    const auto sketch = [&](int64_t i) {
      return selection.pages[i * pages / kSamplePages] + voter.strip_offset + SketchOffset(shape);
    };
    int counts[kHeads][256] = {};
    for (int64_t i = 0; i < kSamplePages; ++i) {
      uint8_t best[kHeads][kMaxBlockTokens];
      Agree(sketch(i), sketch(std::min(i + 1, kSamplePages - 1)), best);
      for (int h = 0; h < kHeads; ++h) {
        for (int64_t at = shape.block_tokens; at < period_; ++at) {
          uint8_t& slice = best[h][at & (shape.block_tokens - 1)];
          slice = std::max(slice, best[h][at]);
        }
        for (int64_t s = 0; s < shape.block_tokens; ++s) ++counts[h][best[h][s]];
      }
    }
    const int64_t wanted = kSamplePages * shape.block_tokens / SlicesPerSifted(shape, pages);
    for (int h = 0; h < kHeads; ++h) {
      int least = 255;
      for (int64_t passed = counts[h][least]; passed < wanted;) passed += counts[h][--least];
      thresholds_[h] = static_cast<uint8_t>(least);
    }
  }

  // Fetches the sketch at `ahead` meanwhile.
  void Sift(const std::byte* sketch, const std::byte* ahead, SliceList& passed) const {
    uint8_t best[kHeads][kMaxBlockTokens];
    Agree(sketch, ahead, best);
    uint64_t flags[kMaxBlockTokens / 8];  // A byte for each of `best`.
    for (int64_t at = 0; at < period_; at += sizeof(ByteVec)) {
      ByteVec any = {};
      for (int h = 0; h < kHeads; ++h) {
        any |= reinterpret_cast<ByteVec>(Load<ByteVec>(best[h] + at) >= thresholds_[h]);
      }
      std::memcpy(flags + at / 8, &any, sizeof any);
    }
    passed.count = 0;
    for (int64_t first = 0; first < shape_.block_tokens; first += 8) {
      uint64_t eight = 0;
      for (int64_t at = first; at < period_; at += shape_.block_tokens) eight |= flags[at / 8];
      for (eight &= 0x0101010101010101; eight != 0; eight &= eight - 1) {
        passed.numbers[passed.count++] = static_cast<uint8_t>(first + std::countr_zero(eight) / 8);
      }
    }
  }

 private:
  static constexpr int kMostNibbles = kWords != 0 ? 2 * kWords : kMaxHeadDim / 8;
  using Tables = uint8_t[kMostNibbles][16];  // What each value of four signs adds.

  int64_t words() const { return kWords != 0 ? kWords : shape_.index_channels() / 8; }

  void FillTables(const int8_t* weights, Tables& tables) const {
    int total = 1;
    for (int64_t i = 0; i < 8 * words(); ++i) total += std::abs(weights[i]);
    const int64_t most = 255 - words();  // Rounding adds up to a half for each table.
    for (int64_t nibble = 0; nibble < 2 * words(); ++nibble) {
      for (int signs = 0; signs < 16; ++signs) {
        int sum = 0;
        for (int i = 0; i < 4; ++i) {
          const int8_t weight = weights[4 * nibble + i];
          sum += (weight > 0) == ((signs >> i & 1) != 0) ? std::abs(weight) : 0;
        }
        tables[nibble][signs] = static_cast<uint8_t>((sum * most + total / 2) / total);
      }
    }
  }

  // The best agreement at each place of a period. Place i is of slice i % block_tokens.
  void Agree(const std::byte* sketch, const std::byte* ahead,
             uint8_t (&best)[kHeads][kMaxBlockTokens]) const {
    const int64_t planes = words();
    const int64_t plane_bytes = SketchPlaneBytes(shape_);
    for (int64_t phase = 0; phase < period_; phase += sizeof(ByteVec)) {
      ByteVec most[kHeads] = {};
      for (int64_t at = phase; at < plane_bytes; at += period_) {
        ByteVec sums[kHeads] = {};
#pragma GCC unroll 4
        for (int64_t word = 0; word < planes; ++word) {
          Prefetch(ahead, word * plane_bytes + at);
          const auto signs = Load<IntVec>(sketch + word * plane_bytes + at);
          const auto low = reinterpret_cast<ByteVec>(signs & 0x0F0F0F0F);
          const auto high = reinterpret_cast<ByteVec>((signs >> 4) & 0x0F0F0F0F);
#pragma GCC unroll 4
          for (int h = 0; h < kHeads; ++h) {
            sums[h] += LookUp(tables_[h][2 * word], low) + LookUp(tables_[h][2 * word + 1], high);
          }
        }
#pragma GCC unroll 4
        for (int h = 0; h < kHeads; ++h) most[h] = most[h] > sums[h] ? most[h] : sums[h];
      }
      for (int h = 0; h < kHeads; ++h) std::memcpy(best[h] + phase, most + h, sizeof(ByteVec));
    }
  }

  const HeadShape& shape_;
  int64_t period_;  // Whole vectors, and whole blocks.
  alignas(16) Tables tables_[kHeads];
  uint8_t thresholds_[kHeads];
};
