// Scoring of the index: 4-bit codes against an 8-bit query, in integers.

constexpr int kScanHeads = 4;  // That share one decoding of the codes.

// Scores kLanes blocks of a strip, from `lane` on, by the best of some slices. kWords is the words
// of a representative, or 0 for any number. As many bytes as it reads are fetched from `ahead`, if
// that is set, a few with each slice: a burst would stall until most of it had come, and then leave
// the memory idle.
template <int kHeads, int kWords>
void ScanLanes(const HeadShape& shape, const std::byte* strip, const SliceList& slices,
               int64_t lane, const std::byte* ahead, const ScanQuery* queries, float* scores,
               int64_t stride) {
  const int64_t words = kWords != 0 ? kWords : shape.index_channels() / 8;
  const int64_t code_bytes = SliceCodeBytes(shape);
  const int64_t slice_bytes = SliceBytes(shape);
  Vec best[kHeads];
  for (Vec& b : best) b = Splat(Partial::kEmpty);
  for (int64_t s = 0; s < slices.count; ++s) {
    const std::byte* slice = strip + slices.numbers[s] * slice_bytes;
    const int64_t share = (words * 4 + 2) * kLanes;
    for (int64_t at = 0; ahead != nullptr && at < share; at += 64) Prefetch(ahead, s * share + at);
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

template <int kHeads, int kWords>
void ScanWhole(const HeadShape& shape, const Selection& selection, const Voter& voter, Range pages,
               const ScanQuery* queries, float* scores, int64_t stride) {
  SliceList all;
  all.count = voter.per_token ? static_cast<int>(shape.block_tokens) : 1;
  std::iota(all.numbers, all.numbers + all.count, 0);
  const int64_t part_bytes = all.count * SliceBytes(shape) * kLanes / kIndexPageBlocks;
  // A strip's neighbour is in another page, where the processor wouldn't look ahead by itself.
  const int64_t pages_ahead = voter.per_token ? 1 : 16;
  for (int64_t page = pages.begin; page < pages.end; ++page) {
    const std::byte* strip = selection.pages[page] + voter.strip_offset;
    const std::byte* next = selection.pages[std::min(page + pages_ahead, pages.end - 1)];
    for (int64_t lane = 0; lane < kIndexPageBlocks; lane += kLanes) {
      ScanLanes<kHeads, kWords>(shape, strip, all, lane,
                                next + voter.strip_offset + lane / kLanes * part_bytes, queries,
                                scores + page * kIndexPageBlocks + lane, stride);
    }
  }
}

// A page is sifted a few pages before it is scored, which gives its slices time to arrive.
template <int kHeads, int kWords>
void ScanSifted(const HeadShape& shape, const Selection& selection, const Voter& voter, Range pages,
                const ScanQuery* queries, float* scores, int64_t stride) {
  const Sieve<kHeads, kWords> sieve(shape, queries, selection, voter,
                                    selection.blocks / kIndexPageBlocks);
  const auto strip = [&](int64_t page) {
    return selection.pages[std::min(page, pages.end - 1)] + voter.strip_offset;
  };
  const int64_t slice_bytes = SliceBytes(shape);
  const int64_t sketch = SketchOffset(shape);
  constexpr int64_t kLead = 2;
  SliceList lists[kLead];
  for (int64_t page = pages.begin; page < pages.end + kLead; ++page) {
    SliceList& list = lists[page % kLead];
    const int64_t due = page - kLead;
    for (int64_t lane = 0; due >= pages.begin && lane < kIndexPageBlocks; lane += kLanes) {
      ScanLanes<kHeads, kWords>(shape, strip(due), list, lane, nullptr, queries,
                                scores + due * kIndexPageBlocks + lane, stride);
    }
    if (page >= pages.end) continue;
    sieve.Sift(strip(page) + sketch, strip(page + kLead) + sketch, list);
    for (int i = 0; i < list.count; ++i) {
      for (int64_t at = 0; at < slice_bytes; at += 64) {
        Prefetch(strip(page), list.numbers[i] * slice_bytes + at);
      }
    }
  }
}

template <int kHeads = kScanHeads>
void ScanHeads(const HeadShape& shape, const Selection& selection, const Voter& voter, Range pages,
               std::span<const ScanQuery> queries, float* scores, int64_t stride) {
  if constexpr (kHeads > 1) {
    if (queries.size() < kHeads) {
      return ScanHeads<kHeads - 1>(shape, selection, voter, pages, queries, scores, stride);
    }
  }
  // A page that the candidates don't fill is never sifted, since what follows them must not count.
  const int64_t full = selection.blocks / kIndexPageBlocks;
  if (voter.per_token && SlicesPerSifted(shape, full) > 1 && pages.begin < full) {
    const Range sifted = {pages.begin, std::min(pages.end, full)};
    const auto scan = shape.head_dim == 64 ? ScanSifted<kHeads, 4> : ScanSifted<kHeads, 0>;
    scan(shape, selection, voter, sifted, queries.data(), scores, stride);
    pages.begin = sifted.end;
  }
  const auto scan = shape.head_dim == 64 ? ScanWhole<kHeads, 4> : ScanWhole<kHeads, 0>;
  scan(shape, selection, voter, pages, queries.data(), scores, stride);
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
