// Scoring of the index: 4-bit codes against an 8-bit query, in integers.

// A query in the index's own terms. A key is mean + deviation * representative, and the mean adds
// the same to every block's score, so a softmax doesn't see it.
struct ScanQuery {
  int8_t weights[kMaxHeadDim / 2];
  float bias;   // What the codes' offset adds to a product.
  float scale;  // From a product to a score.

  void Set(const HeadShape& shape, const Selection& selection, const float* statistics,
           int64_t head) {
    const int64_t channels = shape.index_channels();
    const int64_t pairs = channels / 2;
    const float* a = selection.queries + head * shape.head_dim + pairs;
    const float* b = a + channels;
    const float* deviations = statistics + channels;
    float turned[kMaxHeadDim / 2];
    for (int64_t i = 0; i < pairs; ++i) {
      const float c = selection.turn[i];
      const float s = selection.turn[pairs + i];
      turned[i] = (a[i] * c - b[i] * s) * deviations[i];
      turned[pairs + i] = (b[i] * c + a[i] * s) * deviations[pairs + i];
    }
    float largest = 1e-20F;
    for (int64_t i = 0; i < channels; ++i) largest = std::max(largest, std::abs(turned[i]));
    const float inverse = 127 / largest;
    int total = 0;
    for (int64_t i = 0; i < channels; ++i) {
      // Rounded by a sum, which unlike a cast is defined for a NaN.
      weights[i] = static_cast<int8_t>(std::bit_cast<int32_t>(turned[i] * inverse + 0x1.8p23F));
      total += weights[i];
    }
    bias = -kMiddleCode * static_cast<float>(total);
    scale = largest / 127 * shape.scale * kLog2E;
  }
};

constexpr int kScanHeads = 4;  // That share one decoding of the codes.

// Scores kLanes blocks of a strip, from `lane` on. kWords is the words of a representative, or 0
// for any number. As many bytes as it reads are fetched from `ahead`, a few with each slice: a
// burst would stall until most of it had come, and then leave the memory idle.
template <int kHeads, int kWords>
void ScanLanes(const HeadShape& shape, const std::byte* slice, int64_t slices, int64_t lane,
               const std::byte* ahead, const ScanQuery* queries, float* scores, int64_t stride) {
  const int64_t words = kWords != 0 ? kWords : shape.index_channels() / 8;
  const int64_t code_bytes = SliceCodeBytes(shape);
  const int64_t slice_bytes = SliceBytes(shape);
  Vec best[kHeads];
  for (Vec& b : best) b = Splat(Partial::kEmpty);
  for (int64_t s = 0; s < slices; ++s, slice += slice_bytes) {
    const int64_t share = (words * 4 + 2) * kLanes;
    for (int64_t at = 0; at < share; at += 64) Prefetch(ahead, s * share + at);
    // A broadcast from memory is free. Hoisted into scalar registers, each would take a vector
    // port.
    asm volatile("" : "+r"(queries));
    IntVec products[kHeads] = {};
    for (int64_t first = 0; first < words; first += 4) {
      IntVec sums[kHeads] = {};
#pragma GCC unroll 4
      for (int64_t word = first; word < first + 4; ++word) {
        if (kWords == 0 && word == words) break;
        const auto codes = Load<IntVec>(slice + 4 * (word * kIndexPageBlocks + lane));
        const IntVec low = codes & 0x0F0F0F0F;
        const IntVec high = (codes >> 4) & 0x0F0F0F0F;
#pragma GCC unroll 4
        for (int h = 0; h < kHeads; ++h) {
          sums[h] = DotBytes(sums[h], low, Load<int32_t>(queries[h].weights + 8 * word));
          sums[h] = DotBytes(sums[h], high, Load<int32_t>(queries[h].weights + 8 * word + 4));
        }
      }
#pragma GCC unroll 4
      for (int h = 0; h < kHeads; ++h) products[h] = AddSums(products[h], sums[h]);
    }
    const Vec scales = LoadF16(reinterpret_cast<const uint16_t*>(slice + code_bytes) + lane);
#pragma GCC unroll 4
    for (int h = 0; h < kHeads; ++h) {
      best[h] = Max(best[h], (ToFloat(products[h]) + queries[h].bias) * scales);
    }
  }
  for (int h = 0; h < kHeads; ++h) Store(scores + h * stride, best[h] * queries[h].scale);
}

template <int kHeads = kScanHeads>
void ScanHeads(const HeadShape& shape, const Selection& selection, const Voter& voter, Range pages,
               std::span<const ScanQuery> queries, float* scores, int64_t stride) {
  if constexpr (kHeads > 1) {
    if (queries.size() < kHeads) {
      return ScanHeads<kHeads - 1>(shape, selection, voter, pages, queries, scores, stride);
    }
  }
  const auto scan = shape.head_dim == 64 ? ScanLanes<kHeads, 4> : ScanLanes<kHeads, 0>;
  const int64_t slices = voter.per_token ? shape.block_tokens : 1;
  const int64_t strip_bytes = slices * SliceBytes(shape);
  // A strip's neighbour is in another page, where the processor wouldn't look ahead by itself.
  const int64_t pages_ahead = voter.per_token ? 1 : 16;
  constexpr int64_t kParts = kIndexPageBlocks / kLanes;
  for (int64_t page = pages.begin; page < pages.end; ++page) {
    const std::byte* strip = selection.pages[page] + voter.strip_offset;
    const std::byte* next = selection.pages[std::min(page + pages_ahead, pages.end - 1)];
    for (int64_t part = 0; part < kParts; ++part) {
      scan(shape, strip, slices, part * kLanes,
           next + voter.strip_offset + part * strip_bytes / kParts, queries.data(),
           scores + page * kIndexPageBlocks + part * kLanes, stride);
    }
  }
}

inline void Scan(const HeadShape& shape, const Selection& selection, int64_t kv_head, Range pages,
                 float* scores, int64_t stride) {
  const Voter& voter = selection.voters[kv_head];
  const int64_t group = shape.group();
  for (int64_t first = 0; first < group; first += kScanHeads) {
    ScanQuery queries[kScanHeads];
    const auto count = static_cast<size_t>(std::min<int64_t>(kScanHeads, group - first));
    for (size_t h = 0; h < count; ++h) {
      queries[h].Set(shape, selection, voter.statistics, kv_head * group + first + h);
    }
    ScanHeads(shape, selection, voter, pages, {queries, count}, scores + first * stride, stride);
  }
}

inline void Vote(float* scores, int64_t blocks, float* votes) {
  for (int64_t i = blocks; i % kLanes != 0; ++i) scores[i] = Partial::kEmpty;
  Vec best = Splat(Partial::kEmpty);
  for (int64_t i = 0; i < blocks; i += kLanes) best = Max(Load(scores + i), best);
  const float offset = MaxOf(best);
  Vec sums = {};
  for (int64_t i = 0; i < blocks; i += kLanes) {
    const Vec weight = Exp2(Load(scores + i) - offset);
    Store(scores + i, weight);
    sums += weight;
  }
  const Vec inverse = Splat(1 / SumOf(sums));
  for (int64_t i = 0; i < blocks; i += kLanes) {
    Store(votes + i, MulAdd(Load(scores + i), inverse, Load(votes + i)));
  }
}
