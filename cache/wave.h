#pragma once

#include <cstdint>
#include <optional>

#include "cache/block_cache.h"

namespace longhaul {

// Brings as many blocks into a cache as its capacity allows, and keeps them there while it lives.
// Work on more blocks than that takes several waves. A cache has one wave at a time.
class Wave {
 public:
  explicit Wave(BlockCache& cache) : top_(cache) {}
  Wave(const Wave&) = delete;
  Wave& operator=(const Wave&) = delete;
  ~Wave();

  // False when the wave is full. It always takes its first block.
  bool Add(BlockId id) { return Stage(id, false); }

  // Sends the misses out as one batch. True if there are any: kernels may use them after Wait.
  bool Start();
  void Wait();

 private:
  friend class Segment;

  // The wave's pins in one cache.
  class Pins {
   public:
    explicit Pins(BlockCache& cache) : cache(cache) {}
    Pins(const Pins&) = delete;
    Pins& operator=(const Pins&) = delete;
    ~Pins();

    // False for a miss.
    bool PinIfPresent(BlockId id, bool reserved);
    // Pins an empty slot for a miss. False when there is no room.
    bool Claim(BlockId id, bool reserved);
    void UndoClaim(BlockId id);
    void MarkLoaded();

    BlockCache& cache;
  };

  BlockCache& bottom() const {
    return top_.cache.below_ != nullptr ? *top_.cache.below_ : top_.cache;
  }
  bool Stage(BlockId id, bool reserved);
  bool StageFromHost(BlockId id);
  void QueueRead(BlockId id);
  // True if any block is on its way from main memory.
  bool Gather();

  Pins top_;
  std::optional<Pins> host_;  // Below a GPU, from the first miss on.
};

}  // namespace longhaul
