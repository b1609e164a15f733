// Where each block lives: in a slot of the pool, on disk, or both.
//
// A block in a slot is *held* (a sequence's sink, window or tail), *staged* (in the current wave)
// or merely cached. Held blocks come out of the reserve; the other two together stay within the
// capacity. Only cached blocks are evicted, and a block is on disk before it is.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "cache/disk_store.h"
#include "cache/geometry.h"
#include "cache/lru.h"
#include "cache/slot_pool.h"

namespace longhaul {

class BlockCache;

// Consecutive stripes that one sequence wrote, and that its forks share.
class Segment {
 public:
  explicit Segment(BlockCache& cache) : cache_(cache) {}
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  // Adds a stripe in fresh slots, held once.
  void Open();
  // The first `stripes` stripes won't change again.
  void Seal(int64_t stripes) { sealed_ = stripes; }

  // Keeps a stripe in memory, reading it back if need be, until as many calls of Release.
  void Hold(int64_t stripe);
  void Release(int64_t stripe);

  // Writes the sealed stripes that aren't on disk yet.
  void Flush();

  // Gives an empty segment the file to write to, in place of a scratch file opened at need.
  void set_file(std::unique_ptr<StripeFile> file) { file_ = std::move(file); }
  StripeFile* file() const { return file_.get(); }
  // Adds the next stripe of that file as sealed, if it has one. See StripeFile::Recover.
  bool Recover();

  // Of a held or staged block, numbered stripe * lanes + lane.
  std::byte* data(int64_t block) const;

 private:
  friend class BlockCache;
  friend class Wave;

  BlockCache& cache_;
  std::vector<int32_t> slots_;  // By block, or Lru::kNone.
  int64_t sealed_ = 0;
  std::unique_ptr<StripeFile> file_;
};

struct BlockId {
  Segment* segment = nullptr;
  int64_t block = 0;
};

struct CacheCounters {
  int64_t hits = 0;
  int64_t misses = 0;
  int64_t disk_reads = 0;  // The misses, and the blocks read back to be held.
};

// Outlives its segments. One thread uses it at a time.
class BlockCache {
 public:
  BlockCache(Device& device, const Geometry& geometry, DiskStore& disk, const NoticeFn& notice);

  // What the pool has beyond the capacity is the reserve.
  void SetLimits(int64_t pool_blocks, int64_t capacity_blocks);

  // Evicts down to the capacity, which released blocks may have passed.
  void Trim();

  const Geometry& geometry() const { return geometry_; }
  const CacheCounters& counters() const { return counters_; }
  int64_t peak_bytes() const { return pool_.peak_bytes(); }

 private:
  friend class Segment;
  friend class Wave;

  struct Staged {
    int32_t slot = 0;
    bool loaded = false;
  };

  // A pinned slot for `id`, or Lru::kNone if every slot is pinned.
  int32_t Claim(BlockId id);
  void Evict();
  void Free(int32_t slot);
  [[noreturn]] void ThrowNoRoom() const;

  Geometry geometry_;
  DiskStore& disk_;
  SlotPool pool_;
  Lru lru_;
  std::vector<BlockId> owners_;  // By slot.
  int64_t capacity_blocks_ = 0;
  CacheCounters counters_;

  // The wave's, kept here so that a token allocates nothing.
  std::vector<Staged> staged_;
  std::vector<StripeFile*> reading_;
};

// Brings as many blocks into memory as the capacity allows, and keeps them there while it lives.
// Work on more blocks than that takes several waves. A cache has one wave at a time.
class Wave {
 public:
  explicit Wave(BlockCache& cache) : cache_(cache) {}
  Wave(const Wave&) = delete;
  Wave& operator=(const Wave&) = delete;
  ~Wave();

  // False when the wave is full. It always takes its first block.
  bool Add(BlockId id) { return Stage(id, false); }

  // Sends the misses out as one batch. True if there are any: their data is valid after Wait.
  bool Start();
  void Wait();

 private:
  friend class Segment;

  bool Stage(BlockId id, bool reserved);

  BlockCache& cache_;
  int64_t counted_ = 0;  // The staged blocks that are not also held.
};

}  // namespace longhaul
