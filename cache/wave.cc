#include "cache/wave.h"

#include <algorithm>
#include <utility>

#include "longhaul/error.h"

namespace longhaul {

Wave::Pins::~Pins() {
  for (Bank& bank : cache.banks_) {
    for (const auto& [slot, loaded] : bank.staged) {
      bank.lru.Unpin(slot);
      if (!loaded) BlockCache::Free(bank, slot);
    }
    bank.staged.clear();
    bank.counted = 0;
  }
}

bool Wave::Pins::PinIfPresent(BlockId id, bool reserved) {
  const int32_t slot = id.segment->slot(id.block);
  if (slot == Lru::kNone) return false;
  Bank& bank = cache.BankOf(id.block.lane);
  if (!reserved && !bank.lru.pinned(slot)) {
    ++bank.counted;
    ++cache.counters_.hits;
  }
  bank.staged.push_back({slot, true});
  bank.lru.Pin(slot);
  return true;
}

bool Wave::Pins::Claim(BlockId id, bool reserved) {
  Bank& bank = cache.BankOf(id.block.lane);
  while (!reserved && bank.lru.evictable() + bank.counted >= bank.capacity_blocks) {
    if (bank.lru.victim() == Lru::kNone) return false;
    cache.Evict(bank);
  }
  const int32_t slot = cache.Claim(id);
  if (slot == Lru::kNone) {
    if (bank.staged.empty()) cache.ThrowNoRoom(bank);
    return false;
  }
  bank.staged.push_back({slot, false});
  ++bank.counted;
  return true;
}

void Wave::Pins::UndoClaim(BlockId id) {
  id.segment->Drop(id.block);
  Bank& bank = cache.BankOf(id.block.lane);
  bank.staged.pop_back();
  --bank.counted;
}

void Wave::Pins::MarkLoaded() {
  for (Bank& bank : cache.banks_) {
    for (Bank::Staged& staged : bank.staged) staged.loaded = true;
  }
}

Wave::~Wave() {
  // After a failure, blocks may still be on their way into slots that are about to be freed.
  const auto quietly = [](const auto& wait) {
    try {
      wait();
    } catch (const Error&) {
      return;  // The failure that is unwinding the stack comes first.
    }
  };
  for (StripeFile* file : bottom().reading_) quietly([&] { file->AbandonReads(); });
  bottom().reading_.clear();
  for (Bank& bank : top_.cache.banks_) {
    if (std::exchange(bank.gathering, false)) quietly([&] { bank.link->Wait(bank.gathered); });
    bank.gather.clear();
  }
}

bool Wave::Stage(BlockId id, bool reserved) {
  if (top_.PinIfPresent(id, reserved)) return true;
  if (!top_.Claim(id, reserved)) return false;
  if (top_.cache.below_ == nullptr) {
    QueueRead(id);
  } else if (!StageFromHost(id)) {
    top_.UndoClaim(id);
    return false;
  }
  ++top_.cache.counters_.reads;
  top_.cache.counters_.misses += reserved ? 0 : 1;
  return true;
}

bool Wave::StageFromHost(BlockId id) {
  if (!host_) host_.emplace(bottom());
  const BlockId below = {id.segment->below_.get(), id.block};
  if (!host_->PinIfPresent(below, false)) {
    if (!host_->Claim(below, false)) return false;
    QueueRead(below);
    ++bottom().counters_.reads;
    ++bottom().counters_.misses;
  }
  top_.cache.BankOf(id.block.lane)
      .gather.push_back({id.segment->data(id.block), below.segment->data(id.block)});
  return true;
}

void Wave::QueueRead(BlockId id) {
  StripeFile* file = id.segment->file_.get();
  std::vector<StripeFile*>& reading = bottom().reading_;
  if (std::find(reading.begin(), reading.end(), file) == reading.end()) reading.push_back(file);
  file->QueueRead(id.block, id.segment->data(id.block));
}

bool Wave::Start() {
  if (bottom().reading_.empty()) return Gather();
  if (host_) top_.cache.WaitForGathers();
  for (StripeFile* file : bottom().reading_) file->StartReads();
  return true;
}

void Wave::Wait() {
  for (StripeFile* file : bottom().reading_) file->FinishReads();
  bottom().reading_.clear();
  if (host_) host_->MarkLoaded();
  Gather();
  for (Bank& bank : top_.cache.banks_) {
    if (bank.gathering) bank.link->HoldKernelsFor(bank.gathered);
    bank.gathering = false;
  }
  top_.MarkLoaded();
}

bool Wave::Gather() {
  BlockCache& cache = top_.cache;
  for (Bank& bank : cache.banks_) {
    if (bank.gather.empty()) continue;
    bank.gathered =
        bank.link->Start(Link::Direction::kToDevice, bank.gather, cache.geometry_.block_bytes);
    bank.gather.clear();
    bank.gathering = true;
  }
  return std::ranges::any_of(cache.banks_, &Bank::gathering);
}

}  // namespace longhaul
