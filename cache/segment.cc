#include "cache/segment.h"

#include <algorithm>
#include <utility>

#include "cache/block_cache.h"
#include "cache/wave.h"
#include "io/check.h"
#include "longhaul/error.h"

namespace longhaul {

Segment::Segment(BlockCache& cache, int64_t first_stripe, KvLayout layout)
    : cache_(cache),
      serial_(cache.segments_made_++),
      first_stripe_(first_stripe),
      layout_(std::move(layout)),
      below_(cache.below_ != nullptr
                 ? std::make_unique<Segment>(*cache.below_, first_stripe, layout_)
                 : nullptr) {}

Segment::~Segment() {
  file_.reset();  // It may still be writing from the slots.
  if (cache_.sender_ == this) {
    cache_.sender_ = nullptr;
    try {
      cache_.link_->Wait(cache_.sent_);
    } catch (const Error&) {
      // The device has failed, and nothing on it will run again.
    }
  }
  if (below_ != nullptr) {
    for (int64_t stripe = saved(); stripe < below_->stripes(); ++stripe) below_->Release(stripe);
  }
  for (const int32_t slot : slots_) {
    if (slot != Lru::kNone) cache_.Free(slot);
  }
  cache_.stripes_ -= stripes();
  cache_.dropped_blocks_ -= dropped_blocks_;
}

void Segment::Open(bool whole) {
  const int64_t stripe = stripes();
  const int64_t first = std::ssize(slots_);
  const int64_t end = first + cache_.geometry_.lanes;
  slots_.resize(end, Lru::kNone);
  int64_t block = first;
  try {
    for (; block < end; ++block) {
      if (!whole && !Keeps(stripe, block - first)) continue;
      if (cache_.Claim({this, block}) == Lru::kNone) cache_.ThrowNoRoom();
    }
  } catch (...) {
    while (--block >= first) {
      if (slots_[block] == Lru::kNone) continue;
      cache_.lru_.Unpin(slots_[block]);
      cache_.Free(slots_[block]);
    }
    slots_.resize(first);
    throw;
  }
  ++cache_.stripes_;
}

void Segment::Close() {
  const int64_t last = stripes() - 1;
  LONGHAUL_CHECK(last >= sealed_);
  Release(last);
  const int64_t first = last * cache_.geometry_.lanes;
  for (int64_t block = first; block < std::ssize(slots_); ++block) cache_.Free(slots_[block]);
  slots_.resize(first);
  --cache_.stripes_;
}

void Segment::Seal(int64_t stripes) {
  const int64_t lanes = cache_.geometry_.lanes;
  CountDropped(sealed_, stripes);
  for (; sealed_ < stripes; ++sealed_) {
    if (layout_.schedule.IsWhole(first_stripe_ + sealed_)) continue;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      if (Keeps(sealed_, lane)) continue;
      cache_.lru_.Unpin(slots_[sealed_ * lanes + lane]);
      cache_.Free(slots_[sealed_ * lanes + lane]);
    }
  }
}

void Segment::CountDropped(int64_t first, int64_t end) {
  const int64_t blocks = layout_.schedule.Dropped(first_stripe_ + first, first_stripe_ + end);
  dropped_blocks_ += blocks;
  cache_.dropped_blocks_ += blocks;
}

void Segment::KeepWhole() {
  const int64_t stripe = first_stripe_ + sealed_;
  if (layout_.schedule.near_lanes == 0 || layout_.schedule.tail_stripe <= stripe) return;
  if (file() != nullptr) file()->KeepWholeFrom(stripe);
  layout_.schedule.tail_stripe = bottom().layout_.schedule.tail_stripe = stripe;
}

void Segment::Hold(int64_t stripe) {
  LONGHAUL_CHECK(layout_.schedule.IsWhole(first_stripe_ + stripe));
  const int64_t first = stripe * cache_.geometry_.lanes;
  const int64_t end = first + cache_.geometry_.lanes;
  int64_t held = first;
  try {
    // A small cache in main memory passes a stripe up in several waves.
    while (held < end) {
      Wave wave(cache_);
      int64_t staged = held;
      while (staged < end && wave.Stage({this, staged}, true)) ++staged;
      wave.Start();
      wave.Wait();
      for (; held < staged; ++held) cache_.lru_.Pin(slots_[held]);
    }
  } catch (...) {
    while (--held >= first) cache_.lru_.Unpin(slots_[held]);
    throw;
  }
}

void Segment::Release(int64_t stripe) {
  const int64_t lanes = cache_.geometry_.lanes;
  for (const int32_t slot : std::span(slots_).subspan(stripe * lanes, lanes)) {
    if (slot != Lru::kNone) cache_.lru_.Unpin(slot);
  }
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
  CountDropped(0, sealed_);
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
  if (cache_.disk_.capacity_bytes() == 0) cache_.ThrowNoRoom();
  if (file_ == nullptr) file_ = cache_.disk_.OpenScratch(first_stripe_, layout_);
  StartWriting(stripes);
  file_->FinishAppend();
}

void Segment::StartWriting(int64_t end) {
  file_->FinishAppend();
  std::vector<std::byte*> slots;
  const int64_t lanes = cache_.geometry_.lanes;
  for (int64_t block = saved() * lanes; block < end * lanes; ++block) {
    slots.push_back(Keeps(block / lanes, block % lanes) ? data(block) : nullptr);
  }
  if (!slots.empty()) file_->StartAppend(slots);
}

void Segment::Send() {
  cache_.Land();
  const int64_t lanes = cache_.geometry_.lanes;
  const int64_t end = std::min(sealed_, saved() + cache_.batch_stripes_);
  while (below_->stripes() < end) below_->Open(false);
  cache_.batch_.clear();
  for (int64_t block = saved() * lanes; block < below_->stripes() * lanes; ++block) {
    if (Keeps(block / lanes, block % lanes))
      cache_.batch_.push_back({data(block), below_->data(block)});
  }
  if (cache_.batch_.empty()) return;
  cache_.sent_ =
      cache_.link_->Start(Link::Direction::kToHost, cache_.batch_, cache_.geometry_.block_bytes);
  cache_.sender_ = this;
}

std::byte* Segment::data(int64_t block) const {
  LONGHAUL_CHECK(slots_[block] != Lru::kNone);
  return cache_.pool_.data(slots_[block]);
}

}  // namespace longhaul
