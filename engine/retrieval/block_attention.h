// Decides which blocks each row attends to, and brings them past the kernels in waves.
//
// A row has two lists of blocks. The *near* list is the sink and the window, which are always in
// memory. The *far* list is what lies between them: nothing, the selected blocks, or all of it.
// Each list is cut into sets at places that depend on the row's position alone, and a set advances
// in text order. So any number of waves does the same arithmetic.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/retrieval/rules.h"
#include "engine/retrieval/selector.h"
#include "engine/retrieval/track.h"
#include "kernels/backend.h"

namespace longhaul {

// Consecutive tokens of one track, as rows of a step.
struct Span {
  Track* track = nullptr;
  std::span<const int32_t> tokens;
  Reach reach = Reach::kExact;
  bool reading = false;  // Document, not question or answer. See StepRules.
};

class BlockAttention {
 public:
  BlockAttention(Backend& backend, const HeadShape& shape, const Rules& rules, Selector& selector,
                 int64_t step_rows);

  // The host memory of this object and its selector, for a text of `stripes`.
  static int64_t HostBytes(const HeadShape& shape, const Rules& rules, int64_t step_rows,
                           int64_t stripes);

  // Attends for a span whose keys and values are stored, and whose rows start at `first_row`.
  // `pass` has everything but its tasks, and `shape` is the one that its partials were begun with.
  void Attend(const HeadShape& shape, const Span& span, int64_t first_row, int64_t layer,
              AttentionPass pass);

 private:
  // One set of a far list, for rows that share it.
  struct FarSet {
    AttentionTask task;
    std::span<const int32_t> picks;  // The list. If empty, stripe i is item i, unshifted.
    int64_t next = 0;
    int64_t end = 0;

    int64_t stripe() const { return picks.empty() ? next : picks[next]; }
  };

  static int64_t MostRefs(const HeadShape& shape, const Rules& rules, int64_t step_rows);

  void PlanTile(const Span& span, int64_t first_row, AttentionTask tile, int64_t sliding_tokens);
  void PlanNear(const AttentionTask& tile, int64_t sink_shift);
  void PlanFar(const AttentionTask& task, std::span<const int32_t> picks, int64_t begin,
               int64_t end);
  void ListWanted(Reach reach);
  void AddFarTasks(int64_t frontier);
  void AddRef(int64_t kv_head, int64_t stripe, int64_t shift);
  void Run(AttentionPass pass);

  Backend& backend_;
  const Rules& rules_;
  Selector& selector_;

  // Of the call in progress. The vectors keep their memory between calls.
  const HeadShape* shape_ = nullptr;
  const Sequence* kv_ = nullptr;
  int64_t first_lane_ = 0;
  std::vector<BlockRef> refs_;  // Never reallocated, since tasks point into it.
  std::vector<AttentionTask> tasks_;
  std::vector<FarSet> far_;
  std::vector<int64_t> wanted_;  // The far blocks, by KV head and then stripe.
};

}  // namespace longhaul
