#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "cache/lru.h"
#include "cache/segment.h"
#include "cache/slot_pool.h"

namespace longhaul {

// What a BlockCache has on one device: the slots for the blocks of some lanes, and the order in
// which they give way. A slot's number means nothing in another bank.
struct Bank {
  struct Staged {
    int32_t slot = 0;
    bool loaded = false;
  };

  int64_t first_lane = 0;
  int64_t end_lane = 0;
  Link* link = nullptr;
  SlotPool pool;
  std::optional<SlotPool> address_rows;  // On a GPU.
  Lru lru;
  std::vector<BlockId> owners;  // By slot.
  int64_t capacity_blocks = 0;
  bool spills = false;
  std::vector<Link::Transfer> batch;  // On its way down.

  // The wave's, kept here so that a token allocates nothing.
  std::vector<Staged> staged;
  int64_t counted = 0;  // The staged blocks that are not also held.
  std::vector<Link::Transfer> gather;
  Link::Ticket gathered = 0;
  bool gathering = false;
};

}  // namespace longhaul
