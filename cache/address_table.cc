#include "cache/address_table.h"

#include <algorithm>
#include <optional>

#include "cache/segment.h"

namespace longhaul {

// The lists go into a table that grows to several times their size.
int64_t AddressTable::DeviceBytes(int64_t lanes, int64_t stripes, int64_t sequences) {
  return stripes * (RowBytes(lanes) + 5 * sequences * int64_t{sizeof(StripeAddresses)});
}

int64_t AddressTable::HostBytes(int64_t lanes, int64_t stripes) {
  return 2 * stripes * lanes * int64_t{sizeof(Entry) + sizeof(BlockPlace)};
}

AddressTable::AddressTable(const Segment& segment, SlotPool& pool, int64_t first_lane,
                           int64_t end_lane)
    : segment_(segment), pool_(pool), first_lane_(first_lane), lanes_(end_lane - first_lane) {
  known_stripes_.fill(std::vector<int32_t>(lanes_));
}

AddressTable::~AddressTable() { Shrink(0); }

void AddressTable::Shrink(int64_t stripes) {
  for (; std::ssize(rows_) > stripes; rows_.pop_back(), row_slots_.pop_back())
    pool_.Return(row_slots_.back());
}

void AddressTable::Cover(int64_t stripes) {
  if (stripes * lanes_ <= std::ssize(entries_)) return;
  entries_.resize(stripes * lanes_);
  moved_.reserve(entries_.capacity());
}

void AddressTable::NoteMoved(BlockPlace block) {
  if (block.lane >= first_lane_ + lanes_) return;  // It is part of a recurrent state.
  Entry& entry = EntryOf(block.stripe, block.lane);
  if (!entry.moved) moved_.push_back(block);
  entry.moved = true;
}

bool AddressTable::Publish(std::vector<Link::Address>& changes) {
  const int64_t stripes = segment_.stripes();
  while (std::ssize(rows_) < stripes) {
    const std::optional<int32_t> slot = pool_.Take();
    if (!slot) return false;
    row_slots_.push_back(*slot);
    rows_.push_back(reinterpret_cast<StripeAddresses>(pool_.data(*slot)));
  }
  for (const BlockPlace block : moved_) {
    const BlockAddress now = block.stripe < stripes ? segment_.Find(block) : BlockAddress();
    EntryOf(block.stripe, block.lane) = Entry{now.residence};
    for (int nearer = 0; nearer < static_cast<int>(now.residence); ++nearer) {
      int32_t& known = known_stripes_[nearer][block.lane - first_lane_];
      known = std::min(known, block.stripe);
    }
    if (now.data == nullptr) continue;
    changes.push_back(
        {const_cast<const std::byte**>(rows_[block.stripe]) + (block.lane - first_lane_),
         now.data});
  }
  moved_.clear();
  return true;
}

Residence AddressTable::Farthest(int64_t lane, int64_t first, int64_t end) {
  for (const Residence residence : {Residence::kDevice, Residence::kPinned}) {
    if (IsWithin(residence, lane, first, end)) return residence;
  }
  return Residence::kElsewhere;
}

bool AddressTable::IsWithin(Residence most, int64_t lane, int64_t first, int64_t end) {
  const auto within = [&](int64_t stripe) {
    return EntryOf(stripe, lane).residence <= most || !segment_.Has(stripe, lane);
  };
  int32_t& known = known_stripes_[static_cast<int>(most)][lane - first_lane_];
  while (known < end && within(known)) ++known;
  for (int64_t stripe = std::max<int64_t>(first, known); stripe < end; ++stripe) {
    if (!within(stripe)) return false;
  }
  return true;
}

}  // namespace longhaul
