#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "cache/key_index.h"
#include "cache/sequence.h"
#include "kernels/views.h"

namespace longhaul {

// All that one run of tokens leaves behind for its next token.
struct Track {
  explicit Track(Sequence sequence) : kv(std::move(sequence)) {}

  // Goes on from the first `stripes` stripes, with no votes to carry.
  Track Fork(int64_t stripes) const {
    Track fork(kv.Fork(stripes));
    fork.index = index.Fork(stripes - kv.retention().sink_stripes);
    return fork;
  }

  Sequence kv;
  KeyIndex index;
  // The last token's selection. A layer has room for top_k a KV head, and starts with
  // [KV head][carried].
  std::vector<Choice> choices;
  int64_t carried = 0;
  // If set, selections raise it to their votes: [copy head][peak_stride], by block of the index.
  float* peak_votes = nullptr;
  int64_t peak_stride = 0;
};

}  // namespace longhaul
