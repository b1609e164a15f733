// What a GPU knows of where one segment's blocks are, so that its kernels can find them with no
// help from the host. Each stripe has a row on the device, with an address for each of its lanes.
//
// The rows lag behind the caches until they are published. An entry is good only if its block was
// then on the device or in pinned memory, and only until the next wave.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "cache/slot_pool.h"
#include "cache/stripe_file.h"
#include "kernels/device.h"
#include "kernels/list_views.h"

namespace longhaul {

class Segment;

// From the nearest to the kernels. They can reach the first two.
enum class Residence : uint8_t { kDevice, kPinned, kElsewhere };

struct BlockAddress {
  Residence residence = Residence::kElsewhere;
  const std::byte* data = nullptr;  // As kernels know it.
};

class AddressTable {
 public:
  static int64_t RowBytes(int64_t lanes) {
    return std::max<int64_t>(lanes, 1) * int64_t{sizeof(std::byte*)};
  }
  // For so many stripes, with a step's lists of their rows for so many sequences.
  static int64_t DeviceBytes(int64_t lanes, int64_t stripes, int64_t sequences);
  static int64_t HostBytes(int64_t lanes, int64_t stripes);

  // The pool's slots have RowBytes. Both outlive it.
  AddressTable(const Segment& segment, SlotPool& pool, int64_t first_lane, int64_t end_lane);
  AddressTable(const AddressTable&) = delete;
  AddressTable& operator=(const AddressTable&) = delete;
  ~AddressTable();

  // Makes room for the segment's stripes, before any of their blocks moves.
  void Cover(int64_t stripes);
  // Gives back the rows of stripes that the segment no longer has.
  void Shrink(int64_t stripes);
  void NoteMoved(BlockPlace block);

  // Adds what the device has to be told. False if it has no room for the rows.
  bool Publish(std::vector<Link::Address>& changes);

  // These two are as of the last Publish.
  std::span<const StripeAddresses> rows() const { return rows_; }
  // The farthest of the blocks that a lane keeps in the stripes [first, end).
  Residence Farthest(int64_t lane, int64_t first, int64_t end);

 private:
  struct Entry {
    Residence residence = Residence::kElsewhere;
    bool moved = false;
  };

  Entry& EntryOf(int64_t stripe, int64_t lane) {
    return entries_[stripe * lanes_ + lane - first_lane_];
  }
  bool IsWithin(Residence most, int64_t lane, int64_t first, int64_t end);

  const Segment& segment_;
  SlotPool& pool_;
  int64_t first_lane_;
  int64_t lanes_;
  std::vector<int32_t> row_slots_;
  std::vector<StripeAddresses> rows_;
  std::vector<Entry> entries_;
  std::vector<BlockPlace> moved_;  // Has room for every block, so NoteMoved can't fail.
  // By residence and lane: so many of the first stripes are known to be no farther.
  std::array<std::vector<int32_t>, 2> known_stripes_;
};

}  // namespace longhaul
