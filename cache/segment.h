#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "cache/address_table.h"
#include "cache/stripe_file.h"

namespace longhaul {

class BlockCache;
class Wave;

// Consecutive stripes that one sequence wrote, and that its forks share.
class Segment {
 public:
  // `first_stripe` is its place in the text. Other stripe numbers count from there.
  Segment(BlockCache& cache, int64_t first_stripe, KvLayout layout);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  // Adds a stripe in fresh slots, held once.
  void Open() { Open(true); }
  // Takes back the last stripe, which is held once and not sealed.
  void Close();
  // The first `stripes` stripes won't change again. Each is held once, and loses the blocks that
  // the layout drops.
  void Seal(int64_t stripes);
  int64_t sealed() const { return sealed_; }

  const KvLayout& layout() const { return layout_; }
  bool Has(int64_t stripe, int64_t lane) const { return stripe >= sealed_ || Keeps(stripe, lane); }
  // From now on, no stripe that isn't sealed yet drops anything, and the prefill ends at this
  // stripe of the text, which it has not passed.
  void EndAt(int64_t end_stripe);

  // Gives the last stripe the slots of the state that its layout calls for, held until it is
  // sealed.
  void OpenState();

  // Keeps a stripe in memory, reading it back if need be, until as many calls of Release.
  void Hold(int64_t stripe);
  void Release(int64_t stripe);

  // Sends the sealed stripes on their way down before they are evicted, without waiting for them:
  // to main memory, and from there to the file, if one was set.
  void WriteBehind();
  // Waits until that file has them all.
  void Flush();

  // Gives an empty segment the file to write to, in place of a scratch file opened at need. The
  // stripes that it has already become the segment's, sealed, and so does its layout.
  void Adopt(std::unique_ptr<StripeFile> file);
  StripeFile* file() { return bottom().file_.get(); }
  int64_t stripes() const;

  // Of a held or staged block.
  std::byte* data(BlockPlace block) const;

  // These two are for a segment on a GPU, between waves.
  BlockAddress Find(BlockPlace block) const;
  AddressTable& addresses(size_t partition) { return *addresses_[partition]; }

  // Higher than that of every segment made before it.
  int64_t serial() const { return serial_; }

 private:
  friend class BlockCache;
  friend class Wave;

  bool Keeps(int64_t stripe, int64_t lane) const {
    return layout_.Keeps(first_stripe_ + stripe, lane);
  }
  // Unless it is `whole`, it gets only the slots that the layout keeps.
  void Open(bool whole);
  // With a slot for each that is kept, or with none if that fails.
  void Claim(int64_t stripe, int64_t first_lane, int64_t end_lane, bool whole);
  void ReleaseState(int64_t stripe);
  // Both pass over a block that has no slot. Drop takes one that is pinned once, and frees it.
  void Unpin(BlockPlace block);
  void Drop(BlockPlace block);
  // A block has gained or lost its slot.
  void NoteMoved(BlockPlace block);
  int64_t BlocksOf(int64_t stripe) const;  // With those that are dropped.
  int32_t& slot(BlockPlace block);
  int32_t slot(BlockPlace block) const { return const_cast<Segment*>(this)->slot(block); }
  // Counts stripes as sealed.
  void CountSealed(int64_t first, int64_t end);
  Segment& bottom() { return below_ != nullptr ? *below_ : *this; }
  // The first stripes, which the tier below has.
  int64_t saved() const;
  // Makes sure that it has at least this many.
  void Save(int64_t stripes);
  // Starts the sealed stripes before `end` on their way to the file.
  void StartWriting(int64_t end);
  // Starts one batch of stripes on its way to main memory.
  void Send();

  BlockCache& cache_;
  int64_t serial_;
  int64_t first_stripe_;
  KvLayout layout_;
  int64_t extra_blocks_ = 0;  // Those of states, less those that are dropped.
  // Each is Lru::kNone for a block that has no slot.
  std::vector<int32_t> slots_;                           // By stripe and lane.
  std::map<int64_t, std::vector<int32_t>> state_slots_;  // By stripe.
  int64_t sealed_ = 0;
  int64_t sent_ = 0;  // The first stripes, which have started on their way to main memory.
  // The same stripes in the tier below. In `below_`, those that aren't sealed yet are held.
  std::unique_ptr<Segment> below_;
  std::unique_ptr<StripeFile> file_;
  Segment* above_ = nullptr;
  std::vector<std::unique_ptr<AddressTable>> addresses_;  // By bank, on a GPU.
};

struct BlockId {
  Segment* segment = nullptr;
  BlockPlace block;
};

}  // namespace longhaul
