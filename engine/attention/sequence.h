#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "cache/block_table.h"
#include "cache/key_index.h"
#include "engine/attention/pinned.h"
#include "kernels/views.h"

namespace longhaul {

// What a question sees of a long text, once passages stand in for it. The text's first and last
// pages have nothing to do with those, and mislead a model that has them in view.
struct Frame {
  int64_t first_stripe = 0;  // No window starts before it, so all before can be selected.
  int64_t sink_stripes = std::numeric_limits<int64_t>::max();  // The most of the sink that is seen.
};

// Of all a sequence's recurrent layers. It is loaded by the sequence's first step.
struct RecurrentState {
  bool ready() const { return !settled.empty() && !torn; }

  // Both are by partition.
  std::vector<Buffer> settled;      // After its final tokens.
  std::vector<Buffer> provisional;  // After the others. They can only be dropped all together.
  bool torn = false;                // A step is changing it, or failed to.
};

// All that one run of tokens leaves behind for its next token.
struct Sequence {
  explicit Sequence(BlockTable sequence) : kv(std::move(sequence)) {}

  // Goes on from a checkpoint, with no votes to carry.
  Sequence Fork(int64_t stripes, KvLayout layout = {}) const {
    Sequence fork(kv.Fork(stripes, std::move(layout)));
    fork.index = index.Fork(stripes - kv.retention().sink_stripes);
    return fork;
  }

  int64_t WindowStart(int64_t position) const {
    const int64_t stripe = position / kv.cache().geometry().block_tokens;
    return std::max(frame.first_stripe, kv.retention().WindowStart(stripe));
  }

  // The blocks between the sink and the window of the token at `position`.
  int64_t Candidates(int64_t position) const {
    return WindowStart(position) - kv.retention().sink_stripes;
  }

  PinnedStripes PinnedAt(int64_t position) const {
    return pinned.Between(kv.retention().sink_stripes, WindowStart(position));
  }

  // The ranges of `retired` that begin before this block of the index.
  std::span<const BlockRange> RetiredBefore(int64_t block) const {
    return {retired.begin(),
            std::partition_point(retired.begin(), retired.end(),
                                 [&](BlockRange range) { return range.begin < block; })};
  }

  BlockTable kv;
  KeyIndex index;
  RecurrentState state;
  // The last token's selection. A layer has room for top_k a KV head, and starts with
  // [KV head][carried].
  std::vector<Choice> choices;
  int64_t carried = 0;
  bool in_chunk = false;  // That token was a document's, so no question carries its votes.
  // The blocks of text that has been replaced, in order. No token selects them or attends to them.
  std::span<const BlockRange> retired;
  Frame frame;
  Pinned pinned;
  // Unless it is empty, selections raise it to their votes. Each partition has [its copy head]
  // [peak_stride], by block of the index.
  std::span<const Buffer> peak_votes;
  int64_t peak_stride = 0;
};

}  // namespace longhaul
