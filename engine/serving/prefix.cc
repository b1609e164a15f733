#include "engine/serving/prefix.h"

#include <algorithm>

namespace longhaul {
namespace {

// Null unless it is a run of the store.
StripeFile* RunAt(const BlockTable& kv, int64_t stripe) {
  StripeFile* file = kv.Block(stripe, 0).segment->file();
  return file != nullptr && file->saved() != nullptr ? file : nullptr;
}

}  // namespace

std::span<const int32_t> Prefix::TokensFor(const AttentionPolicy& policy,
                                           AttentionMode wanted) const {
  const int64_t size = std::ssize(tokens);
  return std::span(tokens).first(wanted == mode ? size : std::min(size, policy.exact_tokens));
}

int64_t TokensToShare(const AttentionPolicy& policy, const Prefix& source, int64_t tokens) {
  constexpr size_t kMostSegments = 16;
  const int64_t stripes = tokens / policy.block_tokens;
  std::vector<int64_t> starts;
  for (int64_t at = 0; at < stripes; at = source.seq.kv.SegmentEnd(at)) starts.push_back(at);
  if (starts.size() < kMostSegments) return tokens;
  // One joins in unless it is over twice as long as all after it, so few tokens are read often.
  size_t first = starts.size() - 1;
  while (first > 0 && starts[first] - starts[first - 1] <= 2 * (stripes - starts[first])) --first;
  return starts[first] * policy.block_tokens;
}

std::vector<SavedRange> SavedRanges(const Prefix& prefix) {
  const BlockTable& kv = prefix.seq.kv;
  std::vector<SavedRange> ranges;
  for (int64_t first = 0; first < kv.sealed_stripes(); first = kv.SegmentEnd(first)) {
    if (StripeFile* file = RunAt(kv, first)) {
      ranges.push_back({file, first, std::min(kv.SegmentEnd(first), first + file->stripes())});
    }
  }
  return ranges;
}

Pins PinsOf(const Prefix& prefix) {
  Pins pins;
  for (const SavedRange& range : SavedRanges(prefix))
    pins[range.file->saved()->name.id] = range.end;
  return pins;
}

bool IsSaved(const Prefix& prefix, int64_t tokens) {
  const BlockTable& kv = prefix.seq.kv;
  const int64_t stripes = tokens / kv.cache().geometry().block_tokens;
  for (int64_t first = 0; first < stripes; first = kv.SegmentEnd(first)) {
    if (RunAt(kv, first) == nullptr) return false;
  }
  return true;
}

}  // namespace longhaul
