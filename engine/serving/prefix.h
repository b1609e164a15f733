#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cache/run.h"
#include "engine/attention/policy.h"
#include "engine/attention/sequence.h"
#include "engine/speculation/suffix_index.h"

namespace longhaul {

// The KV of whole stripes of tokens that were prefilled as document. Requests fork from it.
struct Prefix {
  // Those whose KV is the same as a prefill in the mode `wanted` would make.
  std::span<const int32_t> TokensFor(const AttentionPolicy& policy, AttentionMode wanted) const;

  std::vector<int32_t> tokens;
  Sequence seq;                                 // Parked, once it has them all.
  AttentionMode mode = AttentionMode::kWindow;  // Or kWhole.
  SuffixIndex suffixes;
  int64_t cached_tokens = 0;  // Shared with another prefix, or found on the disk.
  double tokens_per_s = 0;
  mutable bool checked = false;  // Its saved stripes have been, since the last Corruption.
};

// A fork has a segment more than its source, and each may have an open file. So that a long chat
// doesn't run out of those, its last short segments are now and then prefilled again as one. Gives
// how many of the first `tokens`, which are whole stripes, to fork from.
int64_t TokensToShare(const AttentionPolicy& policy, const Prefix& source, int64_t tokens);

// The stripes [first, end) of a prefix that one run of the store has.
struct SavedRange {
  StripeFile* file = nullptr;
  int64_t first = 0;
  int64_t end = 0;
};

std::vector<SavedRange> SavedRanges(const Prefix& prefix);
Pins PinsOf(const Prefix& prefix);

// Whether its first tokens are in runs of the store, or on their way there.
bool IsSaved(const Prefix& prefix, int64_t tokens);

}  // namespace longhaul
