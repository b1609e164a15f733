// The rows of one pass through the model, and where each keeps its keys and values.
//
// A draft must see its ancestors exactly where plain decoding would have put them, so siblings
// can't share a stripe. The first path through a tree of drafts, the *trunk*, writes to the
// sequence's own stripes. Every other path is cut into *branches* that stay within one stripe, and
// each writes to a spare stripe that starts as a copy of its parent's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "cache/partition.h"
#include "engine/attention/layer_lanes.h"
#include "engine/attention/policy.h"
#include "engine/attention/sequence.h"
#include "kernels/backend.h"
#include "kernels/device.h"

namespace longhaul {

// A guessed token. One that directly follows its parent in the list goes on with the same path.
struct Draft {
  int32_t token = 0;
  int32_t parent = -1;  // An earlier draft, or -1 for the last of the span's tokens.
};

// Consecutive tokens of one sequence, as rows of a step. The rows of its drafts come after them.
struct Span {
  Sequence* seq = nullptr;
  std::span<const int32_t> tokens;
  AttentionMode mode = AttentionMode::kExact;
  bool prefill = false;      // Document, not question or answer. See BatchLimits.
  int64_t logit_tokens = 0;  // The last so many have logits, as do all drafts.
  bool provisional = false;  // As BlockTable has it. Such a span has no drafts.
  std::span<const Draft> drafts;
  // For a multi-token prediction layer: [token][hidden] on the device, the state before each.
  const float* hidden = nullptr;
  // If set, the step may pick the token after its last one, and after each draft, in advance.
  DeviceSampler* sampler = nullptr;

  int64_t rows() const { return std::ssize(tokens) + std::ssize(drafts); }
};

// What a step has room for, over all its spans.
struct DraftRoom {
  int64_t rows = 0;
  int64_t branches = 0;
};

// Consecutive rows at consecutive positions: a span's tokens with its trunk, or a branch.
struct RowGroup {
  // The spare stripe that these rows have in a stripe's place, or null.
  std::byte* SpareOf(int64_t stripe) const;
  // Of a held or staged block, as these rows see it.
  std::byte* Data(int64_t stripe, int64_t lane) const;
  std::byte* Data(int64_t stripe, const LayerLanes& lanes, int64_t kv_head) const {
    return Data(stripe, lanes.LaneOf(kv_head)) + lanes.OffsetOf(kv_head);
  }

  Sequence* seq = nullptr;
  AttentionMode mode = AttentionMode::kExact;
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t position = 0;
  // Of a branch.
  const RowGroup* parent = nullptr;
  int64_t spare_stripe = 0;
  std::byte* spare = nullptr;
  int64_t first_spare_lane = 0;
};

class BatchLayout {
 public:
  struct Row {
    const RowGroup* group = nullptr;
    int64_t position = 0;
    int64_t parent = -1;  // The row of the token before it, if that is in this step.
    int64_t draft = -1;   // Its number among the step's drafts.
    bool last = false;    // Of its span's tokens.
  };

  // It is for the lanes of one partition, which outlives it. `spares` has room for those of the
  // branches' stripes.
  BatchLayout(const Partition& partition, const Geometry& geometry, int64_t most_rows,
              DraftRoom room, std::byte* spares);

  // Lays the spans out in order, and prepares their sequences, which are all different.
  void Begin(std::span<const Span> spans);

  const Partition& partition() const { return partition_; }
  Device& device() const { return *partition_.device; }

  // Gives a branch what its ancestors have stored in some lanes.
  void StartBranch(const RowGroup& branch, int64_t first_lane, int64_t lanes);

  // Copies what the drafts up to and including `row` have stored to their sequence's own stripes.
  void Keep(int64_t row);

  std::span<const int32_t> tokens() const { return tokens_; }
  std::span<const Row> rows() const { return rows_; }
  std::span<const RowGroup> groups() const { return groups_; }
  const DraftRoom& room() const { return room_; }

 private:
  void AddDrafts(std::span<const Draft> drafts);

  const Partition& partition_;
  Geometry geometry_;
  DraftRoom room_;
  std::byte* spares_;

  std::vector<int32_t> tokens_;
  std::vector<Row> rows_;
  std::vector<RowGroup> groups_;  // Never reallocated, since rows and branches point into it.
  DraftRoom used_;
  std::vector<Device::Move> moves_;
};

}  // namespace longhaul
