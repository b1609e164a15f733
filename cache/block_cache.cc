#include "cache/block_cache.h"

#include <fmt/core.h>

#include <algorithm>

#include "io/check.h"
#include "io/units.h"
#include "longhaul/error.h"

namespace longhaul {

Segment::~Segment() {
  for (const int32_t slot : slots_) {
    if (slot != Lru::kNone) cache_.Free(slot);
  }
}

void Segment::Open() {
  const int64_t first = std::ssize(slots_);
  const int64_t end = first + cache_.geometry_.lanes;
  slots_.resize(end, Lru::kNone);
  int64_t block = first;
  try {
    for (; block < end; ++block) {
      if (cache_.Claim({this, block}) == Lru::kNone) cache_.ThrowNoRoom();
    }
  } catch (...) {
    while (--block >= first) {
      cache_.lru_.Unpin(slots_[block]);
      cache_.Free(slots_[block]);
    }
    slots_.resize(first);
    throw;
  }
}

void Segment::Hold(int64_t stripe) {
  const int64_t lanes = cache_.geometry_.lanes;
  Wave wave(cache_);
  for (int64_t lane = 0; lane < lanes; ++lane) {
    if (!wave.Stage({this, stripe * lanes + lane}, true)) cache_.ThrowNoRoom();
  }
  wave.Start();
  wave.Wait();
  for (int64_t lane = 0; lane < lanes; ++lane) cache_.lru_.Pin(slots_[stripe * lanes + lane]);
}

void Segment::Release(int64_t stripe) {
  const int64_t lanes = cache_.geometry_.lanes;
  for (int64_t lane = 0; lane < lanes; ++lane) cache_.lru_.Unpin(slots_[stripe * lanes + lane]);
}

void Segment::Flush() {
  if (file_ == nullptr) file_ = cache_.disk_.OpenScratch();
  std::vector<const std::byte*> blocks(cache_.geometry_.lanes);
  while (file_->stripes() < sealed_) {
    int64_t block = file_->stripes() * cache_.geometry_.lanes;
    for (const std::byte*& pointer : blocks) pointer = data(block++);
    file_->Append(blocks);
  }
}

bool Segment::Recover() {
  if (!file_->Recover()) return false;
  slots_.resize(++sealed_ * cache_.geometry_.lanes, Lru::kNone);
  return true;
}

std::byte* Segment::data(int64_t block) const {
  LONGHAUL_CHECK(slots_[block] != Lru::kNone);
  return cache_.pool_.data(slots_[block]);
}

BlockCache::BlockCache(Device& device, const Geometry& geometry, DiskStore& disk,
                       const NoticeFn& notice)
    : geometry_(geometry), disk_(disk), pool_(device, geometry.slot_bytes(), notice) {}

void BlockCache::SetLimits(int64_t pool_blocks, int64_t capacity_blocks) {
  LONGHAUL_CHECK(capacity_blocks > 0);
  capacity_blocks_ = capacity_blocks;
  pool_.set_limit(pool_blocks);
}

void BlockCache::Trim() {
  // With no disk to go to, blocks may as well stay in what the reserve isn't using.
  while (disk_.capacity_bytes() > 0 && lru_.evictable() > capacity_blocks_) Evict();
}

int32_t BlockCache::Claim(BlockId id) {
  std::optional<int32_t> slot;
  while (!(slot = pool_.Take())) {
    if (lru_.victim() == Lru::kNone) return Lru::kNone;
    Evict();
  }
  if (*slot >= std::ssize(owners_)) owners_.resize(pool_.size());
  lru_.Insert(*slot);
  owners_[*slot] = id;
  return id.segment->slots_[id.block] = *slot;
}

void BlockCache::Evict() {
  const int32_t slot = lru_.victim();
  Segment& segment = *owners_[slot].segment;
  const int64_t stripe = owners_[slot].block / geometry_.lanes;
  LONGHAUL_CHECK(stripe < segment.sealed_);
  if (segment.file_ == nullptr || stripe >= segment.file_->stripes()) {
    if (disk_.capacity_bytes() == 0) ThrowNoRoom();
    segment.Flush();
  }
  Free(slot);
}

void BlockCache::Free(int32_t slot) {
  lru_.Erase(slot);
  owners_[slot].segment->slots_[owners_[slot].block] = Lru::kNone;
  pool_.Return(slot);
}

void BlockCache::ThrowNoRoom() const {
  throw Error(
      ErrorCode::kDoesNotFit,
      fmt::format("the block cache could get only {}, which is too little; free some memory{}",
                  FormatBytes(pool_.size() * geometry_.slot_bytes()),
                  disk_.capacity_bytes() == 0 ? ", or --set cache.disk=auto" : ""));
}

Wave::~Wave() {
  // After a failure, reads may still be on their way into slots that are about to be freed.
  for (StripeFile* file : cache_.reading_) {
    try {
      file->AbandonReads();
    } catch (const Error&) {
      continue;  // The failure that is unwinding the stack comes first.
    }
  }
  cache_.reading_.clear();
  for (const auto& [slot, loaded] : cache_.staged_) {
    cache_.lru_.Unpin(slot);
    if (!loaded) cache_.Free(slot);
  }
  cache_.staged_.clear();
}

bool Wave::Stage(BlockId id, bool reserved) {
  Lru& lru = cache_.lru_;
  int32_t slot = id.segment->slots_[id.block];
  if (slot != Lru::kNone) {
    if (!reserved && !lru.pinned(slot)) {
      ++counted_;
      ++cache_.counters_.hits;
    }
    cache_.staged_.push_back({slot, true});
    lru.Pin(slot);
    return true;
  }

  while (!reserved && lru.evictable() + counted_ >= cache_.capacity_blocks_) {
    if (lru.victim() == Lru::kNone) return false;
    cache_.Evict();
  }
  slot = cache_.Claim(id);
  if (slot == Lru::kNone) {
    if (cache_.staged_.empty()) cache_.ThrowNoRoom();
    return false;
  }
  cache_.staged_.push_back({slot, false});
  ++counted_;
  ++cache_.counters_.disk_reads;
  cache_.counters_.misses += reserved ? 0 : 1;
  StripeFile* file = id.segment->file_.get();
  std::vector<StripeFile*>& reading = cache_.reading_;
  if (std::find(reading.begin(), reading.end(), file) == reading.end()) reading.push_back(file);
  file->QueueRead(id.block, cache_.pool_.data(slot));
  return true;
}

bool Wave::Start() {
  for (StripeFile* file : cache_.reading_) file->StartReads();
  return !cache_.reading_.empty();
}

void Wave::Wait() {
  for (StripeFile* file : cache_.reading_) file->FinishReads();
  cache_.reading_.clear();
  for (BlockCache::Staged& staged : cache_.staged_) staged.loaded = true;
}

}  // namespace longhaul
