#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "cache/block_table.h"
#include "cache/index_pages.h"

namespace longhaul {

// The representative keys of a sequence's stripes. Its block 0 is the first stripe after the sink.
// It is made from the stored keys, so it can lag behind the sequence and catch up when needed.
class KeyIndex {
 public:
  // An index of the first `blocks` blocks at most, which shares this one's full pages.
  KeyIndex Fork(int64_t blocks) const;

  // Adds the sequence's sealed stripes, once there are enough of them to take statistics from.
  // The layout is the same every time, and outlives the index.
  void CatchUp(const IndexLayout& layout, const BlockTable& table,
               int64_t most_blocks = std::numeric_limits<int64_t>::max());

  // In place of that, from main memory: the statistics first, then whole pages.
  void RestoreStatistics(const IndexLayout& layout, const std::byte* bytes);
  void RestorePage(const std::byte* bytes);
  void CopyStatisticsOut(std::byte* bytes) const;
  void CopyPageOut(int64_t page, std::byte* bytes) const;

  bool fitted() const { return !parts_.empty(); }
  int64_t blocks() const { return blocks_; }
  const IndexPages& part(size_t partition) const { return parts_[partition]; }
  bool IsPerToken(int64_t lane) const { return layout_->per_token[lane]; }
  // A voter for one of a partition's lanes, all but its choices.
  Voter VoterOf(size_t partition, int64_t lane) const;

 private:
  void Fit(const IndexLayout& layout, const BlockTable& table);
  // Indexes a partition's lanes of the next stripe.
  void AddBlock(IndexPages& part, const BlockTable& table) const;

  const IndexLayout* layout_ = nullptr;
  std::vector<IndexPages> parts_;  // By partition.
  int64_t blocks_ = 0;
};

}  // namespace longhaul
