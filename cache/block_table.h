#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "cache/block_cache.h"

namespace longhaul {

// The stripes that a token always attends to, and that its sequence therefore holds in memory.
struct Retention {
  int64_t sink_stripes = 0;
  int64_t window_stripes = 0;

  // The first stripe of the window of the tokens in `stripe`. It never reaches into the sink.
  int64_t WindowStart(int64_t stripe) const {
    return std::max(sink_stripes, stripe - window_stripes);
  }
};

// The KV of one run of tokens: stripes shared with the sequence it was forked from, then its own.
// Its last tokens may be provisional. Only stripes whose tokens are all final are sealed, so taking
// the others back leaves no trace. A stripe that drops blocks is sealed only as it leaves the
// window.
class BlockTable {
 public:
  BlockTable(BlockCache& cache, Retention retention, KvLayout layout = {});
  BlockTable(BlockTable&&) = default;
  BlockTable& operator=(BlockTable&&) = delete;
  ~BlockTable();

  // A sequence that goes on from a checkpoint.
  BlockTable Fork(int64_t stripes, KvLayout layout = {}) const;

  // The last at or before a stripe, which it need not have reached yet.
  int64_t LastCheckpoint(int64_t stripe) const;
  // How many of its first stripes have the lanes that `wanted` keeps.
  int64_t Serves(const CheckpointSchedule& wanted, int64_t stripes) const;
  // Makes a checkpoint of the end of its last full stripe, or with a recurrent state, of the stripe
  // that it fills next. No stripe after that drops anything.
  void Checkpoint();

  // The next place, in tokens and up to `most`, where the recurrent state is to be kept.
  int64_t NextState(int64_t most) const;
  // Whether it is at such a place.
  bool WantsState() const;
  // Each takes the whole of a state, on the last partition's device, with room for state_blocks() *
  // block_bytes. The first is called where it WantsState, before Settle, and the second at a
  // checkpoint.
  void StoreState(Device& device, const std::byte* state);
  void LoadState(Device& device, std::byte* state) const;

  // Holds every block that the next `tokens` tokens write, or need as their sink and window.
  void Prepare(int64_t tokens);
  // Adds some of those tokens, as provisional.
  void Append(int64_t tokens) { tokens_ += tokens; }
  // Makes the first `tokens` tokens final and drops the rest. Full stripes are sealed, and those
  // that left the window are released.
  void Settle(int64_t tokens);
  // Releases everything until the next Prepare. The last stripe is full.
  void Park();

  // The stripes that this sequence wrote itself.
  Segment& segment() const { return *parts_.back().segment; }
  // Goes on with the stripes of a file, and writes to it if it isn't complete. Nothing is held.
  void Adopt(std::unique_ptr<StripeFile> file);

  BlockCache& cache() const { return *cache_; }
  const Retention& retention() const { return retention_; }
  int64_t tokens() const { return tokens_; }
  int64_t final_tokens() const { return final_tokens_; }
  int64_t sealed_stripes() const { return final_tokens_ / cache_->geometry().block_tokens; }

  BlockId Block(int64_t stripe, int64_t lane) const;
  // False once it has been dropped.
  bool Has(int64_t stripe, int64_t lane) const;
  // Where the run of stripes that are in one segment with `stripe` ends.
  int64_t SegmentEnd(int64_t stripe) const;
  // Of a held or staged block.
  std::byte* Data(int64_t stripe, int64_t lane) const;

  // On a GPU, these are AddressTable's for all of its stripes.
  bool Publish(size_t partition, std::vector<Link::Address>& changes) const;
  void ListAddresses(size_t partition, std::vector<StripeAddresses>& rows) const;
  Residence Farthest(size_t partition, int64_t lane, int64_t first, int64_t end) const;

 private:
  struct Part {
    int64_t first_stripe = 0;
    std::shared_ptr<Segment> segment;
  };

  const Part& PartOf(int64_t stripe) const;
  int64_t EndOf(const Part& part) const;
  void CloseFrom(int64_t stripe);
  void Release(int64_t stripe);
  void ReleaseAll();

  BlockCache* cache_;
  Retention retention_;
  KvLayout layout_;  // Of the stripes that it makes.
  std::vector<Part> parts_;
  int64_t tokens_ = 0;
  int64_t final_tokens_ = 0;
  int64_t stripes_ = 0;        // Those opened.
  std::vector<int64_t> held_;  // Ascending.
};

}  // namespace longhaul
