#include "cache/block_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "io/check.h"
#include "io/units.h"
#include "longhaul/error.h"

namespace longhaul {

BlockCache::BlockCache(Device& device, const Geometry& geometry, DiskStore& disk,
                       const NoticeFn& notice)
    : geometry_(geometry), disk_(disk) {
  AddBank(device, 0, geometry.lanes, notice);
}

BlockCache::BlockCache(std::span<const Partition> partitions, BlockCache& below,
                       const NoticeFn& notice)
    : geometry_(below.geometry_), disk_(below.disk_), below_(&below) {
  for (const Partition& partition : partitions)
    AddBank(*partition.device, partition.first_lane, partition.end_lane, notice);
}

void BlockCache::AddBank(Device& device, int64_t first_lane, int64_t end_lane,
                         const NoticeFn& notice) {
  banks_.push_back({first_lane, end_lane, device.link(), {device, geometry_.slot_bytes(), notice}});
  if (device.link() == nullptr) return;
  const std::string slower = fmt::format(
      "{} has no more memory to give, so it waits for the host to find its blocks, which is slower",
      device.name());
  banks_.back().address_rows.emplace(
      device, AddressTable::RowBytes(end_lane - first_lane),
      [notice, slower](const std::string&) { Notify(notice, slower); });
}

void BlockCache::SetLimits(int64_t pool_blocks, int64_t capacity_blocks, bool spills,
                           size_t partition) {
  LONGHAUL_CHECK(capacity_blocks > 0);
  Bank& bank = banks_[partition];
  bank.capacity_blocks = capacity_blocks;
  bank.spills = spills;
  bank.pool.set_limit(pool_blocks);
}

void BlockCache::LimitAddresses(int64_t stripes, size_t partition) {
  if (std::optional<SlotPool>& rows = banks_[partition].address_rows) rows->set_limit(stripes);
}

void BlockCache::Count(int64_t hits, int64_t misses) {
  counters_.hits += hits;
  counters_.misses += misses;
  if (below_ != nullptr) below_->counters_.hits += misses;
}

bool BlockCache::spills() const { return std::ranges::any_of(banks_, &Bank::spills); }

int64_t BlockCache::peak_bytes() const {
  int64_t bytes = 0;
  for (const Bank& bank : banks_) bytes += bank.pool.peak_bytes();
  return bytes;
}

void BlockCache::Trim() {
  for (Bank& bank : banks_) {
    while (bank.spills && bank.lru.evictable() > bank.capacity_blocks) Evict(bank);
  }
}

int32_t BlockCache::Claim(BlockId id) {
  Bank& bank = BankOf(id.block.lane);
  std::optional<int32_t> slot;
  while (!(slot = bank.pool.Take())) {
    if (bank.lru.victim() == Lru::kNone) return Lru::kNone;
    Evict(bank);
  }
  if (*slot >= std::ssize(bank.owners)) bank.owners.resize(bank.pool.size());
  bank.lru.Insert(*slot);
  bank.owners[*slot] = id;
  id.segment->NoteMoved(id.block);
  return id.segment->slot(id.block) = *slot;
}

void BlockCache::Evict(Bank& bank) {
  const int32_t slot = bank.lru.victim();
  Segment& segment = *bank.owners[slot].segment;
  const int64_t stripe = bank.owners[slot].block.stripe;
  LONGHAUL_CHECK(stripe < segment.sealed_);
  segment.Save(stripe + 1);
  Free(bank, slot);
}

void BlockCache::Free(Bank& bank, int32_t slot) {
  const auto [segment, block] = bank.owners[slot];
  bank.lru.Erase(slot);
  segment->slot(block) = Lru::kNone;
  segment->NoteMoved(block);
  bank.pool.Return(slot);
}

void BlockCache::StartBatch(Segment& sender, int64_t end_stripe) {
  if (banks_.size() > 1) WaitForGathers();
  Batch batch = {&sender, end_stripe};
  for (Bank& bank : banks_) {
    batch.tickets.push_back(
        bank.batch.empty()
            ? 0
            : bank.link->Start(Link::Direction::kToHost, bank.batch, geometry_.block_bytes));
  }
  sending_.push_back(std::move(batch));
}

void BlockCache::WaitFor(const Batch& batch) {
  for (size_t i = 0; i < banks_.size(); ++i) banks_[i].link->Wait(batch.tickets[i]);
}

void BlockCache::WaitForGathers() {
  for (const Bank& bank : banks_) bank.link->Wait(bank.gathered);
}

void BlockCache::Land(size_t left) {
  while (sending_.size() > left) {
    WaitFor(sending_.front());
    Segment& arrived = *sending_.front().sender->below_;
    for (; arrived.sealed_ < sending_.front().end_stripe; ++arrived.sealed_) {
      arrived.Release(arrived.sealed_);
      arrived.ReleaseState(arrived.sealed_);
    }
    sending_.pop_front();
    below_->Trim();
  }
}

void BlockCache::DropBatchesOf(const Segment& sender) {
  try {
    for (const Batch& batch : sending_) {
      if (batch.sender == &sender) WaitFor(batch);
    }
  } catch (const Error&) {
    // The device has failed, and nothing on it will run again.
  }
  std::erase_if(sending_, [&](const Batch& batch) { return batch.sender == &sender; });
}

void BlockCache::ThrowNoRoom(const Bank& bank) const {
  throw Error(
      ErrorCode::kDoesNotFit,
      fmt::format(
          "the block cache could get only {} on {}, which is too little; free some memory{}",
          FormatBytes(bank.pool.size() * geometry_.slot_bytes()), bank.pool.device().name(),
          below_ == nullptr && disk_.capacity_bytes() == 0 ? ", or --set cache.disk=auto" : ""));
}

}  // namespace longhaul
