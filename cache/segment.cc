#include "cache/segment.h"

#include <algorithm>
#include <utility>

#include "cache/block_cache.h"
#include "cache/wave.h"
#include "io/check.h"

namespace longhaul {

Segment::Segment(BlockCache& cache, int64_t first_stripe, KvLayout layout)
    : cache_(cache),
      serial_(cache.segments_made_++),
      first_stripe_(first_stripe),
      layout_(std::move(layout)),
      below_(cache.below_ != nullptr
                 ? std::make_unique<Segment>(*cache.below_, first_stripe, layout_)
                 : nullptr) {
  for (Bank& bank : cache.banks_) {
    if (!bank.address_rows) continue;
    addresses_.push_back(
        std::make_unique<AddressTable>(*this, *bank.address_rows, bank.first_lane, bank.end_lane));
  }
  if (below_ != nullptr) below_->above_ = this;
}

Segment::~Segment() {
  addresses_.clear();
  if (below_ != nullptr) below_->above_ = nullptr;
  file_.reset();  // It may still be writing from the slots.
  cache_.DropBatchesOf(*this);
  for (int64_t stripe = saved(); below_ != nullptr && stripe < below_->stripes(); ++stripe) {
    below_->Release(stripe);
    below_->ReleaseState(stripe);
  }
  const auto free = [](Bank& bank, int32_t slot) {
    if (slot != Lru::kNone) BlockCache::Free(bank, slot);
  };
  for (int64_t i = 0; i < std::ssize(slots_); ++i)
    free(cache_.BankOf(i % cache_.geometry_.lanes), slots_[i]);
  for (const auto& [stripe, slots] : state_slots_) {
    for (const int32_t slot : slots) free(cache_.BankOfStates(), slot);
  }
  cache_.stripes_ -= stripes();
  cache_.extra_blocks_ -= extra_blocks_;
}

int32_t& Segment::slot(BlockPlace block) {
  const int64_t lanes = cache_.geometry_.lanes;
  return block.lane < lanes ? slots_[block.stripe * lanes + block.lane]
                            : state_slots_.at(block.stripe)[block.lane - lanes];
}

int64_t Segment::BlocksOf(int64_t stripe) const {
  return cache_.geometry_.lanes + layout_.schedule.StateBlocksAt(first_stripe_ + stripe);
}

void Segment::Claim(int64_t stripe, int64_t first_lane, int64_t end_lane, bool whole) {
  int64_t lane = first_lane;
  try {
    for (; lane < end_lane; ++lane) {
      if (!whole && !Keeps(stripe, lane)) continue;
      if (cache_.Claim({this, BlockPlace::At(stripe, lane)}) == Lru::kNone)
        cache_.ThrowNoRoom(cache_.BankOf(lane));
    }
  } catch (...) {
    while (--lane >= first_lane) Drop(BlockPlace::At(stripe, lane));
    throw;
  }
}

void Segment::Open(bool whole) {
  const int64_t stripe = stripes();
  const int64_t lanes = cache_.geometry_.lanes;
  const int64_t blocks = whole ? lanes : BlocksOf(stripe);
  for (const auto& table : addresses_) table->Cover(stripe + 1);
  slots_.resize((stripe + 1) * lanes, Lru::kNone);
  try {
    if (blocks > lanes) state_slots_[stripe].assign(blocks - lanes, Lru::kNone);
    Claim(stripe, 0, blocks, whole);
  } catch (...) {
    slots_.resize(stripe * lanes);
    state_slots_.erase(stripe);
    throw;
  }
  ++cache_.stripes_;
}

void Segment::OpenState() {
  const int64_t stripe = stripes() - 1;
  state_slots_[stripe].assign(layout_.schedule.state_blocks, Lru::kNone);
  Claim(stripe, cache_.geometry_.lanes, BlocksOf(stripe), true);
}

void Segment::ReleaseState(int64_t stripe) {
  const auto found = state_slots_.find(stripe);
  if (found == state_slots_.end()) return;
  for (const int32_t slot : found->second) {
    if (slot != Lru::kNone) cache_.BankOfStates().lru.Unpin(slot);
  }
}

void Segment::Unpin(BlockPlace block) {
  if (slot(block) != Lru::kNone) cache_.BankOf(block.lane).lru.Unpin(slot(block));
}

void Segment::Drop(BlockPlace block) {
  Unpin(block);
  if (slot(block) != Lru::kNone) BlockCache::Free(cache_.BankOf(block.lane), slot(block));
}

void Segment::NoteMoved(BlockPlace block) {
  if (!addresses_.empty()) addresses_[cache_.BankIndex(block.lane)]->NoteMoved(block);
  if (above_ != nullptr && above_->slot(block) == Lru::kNone) above_->NoteMoved(block);
}

void Segment::Close() {
  const int64_t last = stripes() - 1;
  const int64_t lanes = cache_.geometry_.lanes;
  LONGHAUL_CHECK(last >= sealed_);
  for (int64_t lane = 0; lane < (state_slots_.contains(last) ? BlocksOf(last) : lanes); ++lane)
    Drop(BlockPlace::At(last, lane));
  slots_.resize(last * lanes);
  state_slots_.erase(last);
  for (const auto& table : addresses_) table->Shrink(last);
  --cache_.stripes_;
}

void Segment::Seal(int64_t stripes) {
  const int64_t lanes = cache_.geometry_.lanes;
  CountSealed(sealed_, stripes);
  for (; sealed_ < stripes; ++sealed_) {
    LONGHAUL_CHECK(state_slots_.contains(sealed_) == (BlocksOf(sealed_) > lanes));
    ReleaseState(sealed_);
    if (layout_.schedule.IsWhole(first_stripe_ + sealed_)) continue;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      if (!Keeps(sealed_, lane)) Drop(BlockPlace::At(sealed_, lane));
    }
  }
}

void Segment::CountSealed(int64_t first, int64_t end) {
  const int64_t lanes = cache_.geometry_.lanes;
  const int64_t blocks = layout_.schedule.Kept(lanes, first_stripe_ + first, first_stripe_ + end) -
                         (end - first) * lanes;
  extra_blocks_ += blocks;
  cache_.extra_blocks_ += blocks;
}

void Segment::EndAt(int64_t end_stripe) {
  CheckpointSchedule schedule = layout_.schedule;
  if (schedule.near_lanes == 0 && schedule.state_blocks == 0) return;
  schedule.tail_stripe = std::min(schedule.tail_stripe, first_stripe_ + sealed_);
  // A run that was appended to may have its first end behind it.
  if (schedule.end_stripe > first_stripe_ + sealed_) schedule.end_stripe = end_stripe;
  if (file() != nullptr) file()->Reschedule(schedule);
  layout_.schedule = bottom().layout_.schedule = schedule;
}

void Segment::Hold(int64_t stripe) {
  LONGHAUL_CHECK(layout_.schedule.IsWhole(first_stripe_ + stripe));
  const int64_t lanes = cache_.geometry_.lanes;
  int64_t held = 0;
  try {
    // A small cache in main memory passes a stripe up in several waves.
    while (held < lanes) {
      Wave wave(cache_);
      int64_t staged = held;
      while (staged < lanes && wave.Stage({this, BlockPlace::At(stripe, staged)}, true)) ++staged;
      wave.Start();
      wave.Wait();
      for (; held < staged; ++held) cache_.BankOf(held).lru.Pin(slots_[stripe * lanes + held]);
    }
  } catch (...) {
    while (--held >= 0) Unpin(BlockPlace::At(stripe, held));
    throw;
  }
}

void Segment::Release(int64_t stripe) {
  for (int64_t lane = 0; lane < cache_.geometry_.lanes; ++lane) Unpin(BlockPlace::At(stripe, lane));
}

void Segment::WriteBehind() {
  if (below_ != nullptr) {
    do {
      Send();
    } while (below_->stripes() < sealed_);
  }
  if (file() != nullptr) bottom().StartWriting(bottom().sealed_);
}

void Segment::Flush() {
  if (file() == nullptr) return;
  Save(sealed_);
  bottom().Save(sealed_);
}

void Segment::Adopt(std::unique_ptr<StripeFile> file) {
  LONGHAUL_CHECK(slots_.empty());
  layout_ = file->layout();
  sealed_ = file->stripes();
  CountSealed(0, sealed_);
  for (int64_t stripe = 0; stripe < sealed_; ++stripe) {
    if (layout_.schedule.HasState(first_stripe_ + stripe))
      state_slots_[stripe].assign(layout_.schedule.state_blocks, Lru::kNone);
  }
  for (const auto& table : addresses_) table->Cover(sealed_);
  slots_.resize(sealed_ * cache_.geometry_.lanes, Lru::kNone);
  cache_.stripes_ += sealed_;
  if (below_ != nullptr) return below_->Adopt(std::move(file));
  file_ = std::move(file);
}

int64_t Segment::stripes() const { return std::ssize(slots_) / cache_.geometry_.lanes; }

int64_t Segment::saved() const {
  if (below_ != nullptr) return below_->sealed_;
  return file_ != nullptr ? file_->stripes() : 0;
}

void Segment::Save(int64_t stripes) {
  if (saved() >= stripes) return;
  if (below_ != nullptr) {
    for (cache_.Land(); saved() < stripes; cache_.Land()) Send();
    return;
  }
  if (cache_.disk_.capacity_bytes() == 0) cache_.ThrowNoRoom(cache_.banks_.front());
  if (file_ == nullptr) file_ = cache_.disk_.OpenScratch(first_stripe_, layout_);
  StartWriting(stripes);
  file_->FinishAppend();
}

void Segment::StartWriting(int64_t end) {
  file_->FinishAppend();
  std::vector<std::byte*> slots;
  for (int64_t stripe = saved(); stripe < end; ++stripe) {
    for (int64_t lane = 0, blocks = BlocksOf(stripe); lane < blocks; ++lane)
      slots.push_back(Keeps(stripe, lane) ? data(BlockPlace::At(stripe, lane)) : nullptr);
  }
  if (!slots.empty()) file_->StartAppend(slots);
}

void Segment::Send() {
  cache_.Land(cache_.banks_.size() - 1);
  int64_t stripe = std::max(saved(), sent_);
  const int64_t end = std::min(sealed_, stripe + cache_.batch_stripes_);
  if (stripe == end) return;
  for (Bank& bank : cache_.banks_) bank.batch.clear();
  // The tier below has room for one state to arrive with a batch.
  for (bool has_state = false; stripe < end && !has_state; ++stripe) {
    if (below_->stripes() == stripe) below_->Open(false);
    for (int64_t lane = 0, blocks = BlocksOf(stripe); lane < blocks; ++lane) {
      const BlockPlace block = BlockPlace::At(stripe, lane);
      if (Keeps(stripe, lane))
        cache_.BankOf(lane).batch.push_back({data(block), below_->data(block)});
    }
    has_state = state_slots_.contains(stripe);
  }
  cache_.StartBatch(*this, stripe);
  sent_ = stripe;
}

std::byte* Segment::data(BlockPlace block) const {
  LONGHAUL_CHECK(slot(block) != Lru::kNone);
  return cache_.BankOf(block.lane).pool.data(slot(block));
}

BlockAddress Segment::Find(BlockPlace block) const {
  if (slot(block) != Lru::kNone) return {Residence::kDevice, data(block)};
  if (below_ == nullptr || block.stripe >= saved() || below_->slot(block) == Lru::kNone) return {};
  const std::byte* mapped = cache_.BankOf(block.lane).link->Mapped(below_->data(block));
  return {mapped != nullptr ? Residence::kPinned : Residence::kElsewhere, mapped};
}

}  // namespace longhaul
