// Attention over blocks that a GPU's kernels find for themselves, on the device or across the bus
// in pinned memory. The host doesn't wait for a layer's choices. It learns of them all when the
// step is over, and brings the blocks that were missed into the device's cache.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/attention/attention_lists.h"
#include "engine/attention/batch_layout.h"
#include "engine/attention/policy.h"
#include "engine/attention/selector.h"
#include "kernels/backend.h"

namespace longhaul {

class MappedAttention {
 public:
  // The references outlive it.
  MappedAttention(Backend& backend, const AttentionPolicy& policy, const BatchLayout& batch,
                  const Selector& selector, AttentionLists& lists);

  // Follows the batch's and the selector's, and all the layers of the partition `before`, if any.
  void Begin(const MappedAttention* before);
  // As for WaveAttention, but with the choices on the device. If the layer needs waves, it gives
  // false, having made it safe for them to move blocks.
  bool TryAttend(int64_t layer, const LayerLanes& lanes, const AttentionPass& pass,
                 const Attended& attended);
  // Call once the step's choices are on the host.
  void Finish();

 private:
  // The blocks that one row chose for one KV head, from a lane that isn't all on the device.
  struct Choosing {
    int64_t layer = 0;
    int64_t row = 0;
    int64_t kv_head = 0;
    int64_t lane = 0;
  };

  BlockCache& cache() const { return batch_.groups().front().seq->kv.cache(); }
  size_t partition() const { return batch_.partition().index; }
  // Brings the device's tables up to date. False if it has no room for them.
  bool Publish();
  bool AttendIfReached(int64_t layer, const LayerLanes& lanes, const AttentionPass& pass,
                       const Attended& attended);
  // Whether the kernels can reach all that a KV head attends to. If so, it adds the blocks that
  // are certain to be on the device to `hits`.
  bool Reaches(int64_t layer, int64_t kv_head, int64_t lane, const AttentionLists::List& list,
               int64_t& hits);

  Backend& backend_;
  const AttentionPolicy& policy_;
  const BatchLayout& batch_;
  const Selector& selector_;
  AttentionLists& lists_;

  // Of the step. The vectors keep their memory between steps.
  bool usable_ = false;
  bool published_ = false;  // No wave has moved a block since.
  int64_t serial_ = 0;
  std::vector<std::vector<StripeAddresses>> rows_;  // By sequence.
  std::vector<std::span<const StripeAddresses>> sequences_;
  std::vector<Link::Address> changes_;
  std::vector<uint8_t> list_of_head_;
  std::vector<Choosing> choosings_;
  // Kernels of this partition or an earlier one may still be reading blocks from pinned memory.
  bool reading_pinned_ = false;
};

}  // namespace longhaul
