// Where each block lives: in a slot of the pool, in the tier below, or both. Below a cache in main
// memory is the disk. Below a cache on a GPU is a cache in main memory. Several GPUs each have a
// bank of the one cache, and share the cache below.
//
// A block in a slot is *held* (a sequence's sink, window or tail), *staged* (in the current wave)
// or merely cached. Held blocks come out of the reserve; the other two together stay within the
// capacity. Only cached blocks are evicted, and a block is in the tier below before it is.
//
// On a GPU, kernels and transfers run later than the calls that start them. Four rules keep a slot
// from being reused while either may still touch it:
//   - a transfer waits for the kernels started before it (Link::Start);
//   - kernels wait for the transfer that fills their wave;
//   - a stripe counts as below only once the host has seen its transfer end;
//   - the host waits for the last wave's transfer before the disk, or another GPU, may write to
//     the slots that it reads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "cache/bank.h"
#include "cache/disk_store.h"
#include "cache/geometry.h"
#include "cache/partition.h"
#include "cache/segment.h"
#include "io/notice.h"

namespace longhaul {

struct CacheCounters {
  int64_t hits = 0;
  int64_t misses = 0;
  int64_t reads = 0;  // From the tier below: the misses, and the blocks brought back to be held.
};

// Outlives its segments. One thread uses it at a time.
class BlockCache {
 public:
  // Of main memory, for a slot's owner, its address and its place in the LRU.
  static constexpr int64_t kTableBytesPerSlot = 48;

  BlockCache(Device& device, const Geometry& geometry, DiskStore& disk, const NoticeFn& notice);
  // On devices with links, over a cache in those links' main memory.
  BlockCache(std::span<const Partition> partitions, BlockCache& below, const NoticeFn& notice);

  // What the pool has beyond the capacity is the reserve. Below another cache, the reserve is what
  // a batch of arriving stripes for each bank may take. Unless the tier below is expected to be
  // used (`spills`), blocks may stay in what the reserve isn't using.
  void SetLimits(int64_t pool_blocks, int64_t capacity_blocks, bool spills, size_t partition = 0);
  // A GPU has the addresses of so many stripes. A step that needs more goes in waves.
  void LimitAddresses(int64_t stripes, size_t partition = 0);
  void set_batch_stripes(int64_t stripes) { batch_stripes_ = stripes; }

  // Evicts down to the capacity, which released blocks may have passed.
  void Trim();

  // For blocks that kernels used without a wave.
  void Count(int64_t hits, int64_t misses);

  const Geometry& geometry() const { return geometry_; }
  bool spills() const;
  // Of all its segments, whatever tier they are in. Ask the cache that the kernels read.
  int64_t stripes() const { return stripes_; }
  int64_t blocks() const { return stripes_ * geometry_.lanes + extra_blocks_; }
  const CacheCounters& counters() const { return counters_; }
  int64_t peak_bytes() const;
  int64_t peak_bytes(size_t partition) const { return banks_[partition].pool.peak_bytes(); }

 private:
  friend class Segment;
  friend class Wave;

  // Stripes on their way down.
  struct Batch {
    Segment* sender = nullptr;
    int64_t end_stripe = 0;
    std::vector<Link::Ticket> tickets;  // By bank.
  };

  void AddBank(Device& device, int64_t first_lane, int64_t end_lane, const NoticeFn& notice);
  size_t BankIndex(int64_t lane) const {
    size_t bank = banks_.size() - 1;
    while (lane < banks_[bank].first_lane) --bank;
    return bank;
  }
  Bank& BankOf(int64_t lane) { return banks_[BankIndex(lane)]; }
  // The blocks of a state are numbered after the lanes.
  Bank& BankOfStates() { return BankOf(geometry_.lanes); }

  // A pinned slot for `id`, or Lru::kNone if every slot of its bank is pinned.
  int32_t Claim(BlockId id);
  void Evict(Bank& bank);
  static void Free(Bank& bank, int32_t slot);
  [[noreturn]] void ThrowNoRoom(const Bank& bank) const;

  // Sends what the banks have in their batches.
  void StartBatch(Segment& sender, int64_t end_stripe);
  // Waits for the oldest batches, and seals them below, until so many are left.
  void Land(size_t left = 0);
  // Waits for them, and seals nothing.
  void DropBatchesOf(const Segment& sender);
  void WaitFor(const Batch& batch);
  void WaitForGathers();

  Geometry geometry_;
  DiskStore& disk_;
  BlockCache* below_ = nullptr;
  std::vector<Bank> banks_;  // By partition.
  CacheCounters counters_;
  int64_t stripes_ = 0;
  int64_t extra_blocks_ = 0;
  int64_t segments_made_ = 0;

  int64_t batch_stripes_ = 1;
  // At most one for each bank, since the first GPU is so many steps ahead of the last.
  std::deque<Batch> sending_;
  std::vector<StripeFile*> reading_;  // The wave's.
};

}  // namespace longhaul
