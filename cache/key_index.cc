#include "cache/key_index.h"

#include <algorithm>
#include <utility>

#include "cache/wave.h"

namespace longhaul {
namespace {

struct LaneBlock {
  int64_t lane;
  BlockRef block;
};

// Calls visit(blocks) for those of a partition's stripe that are indexed, a wave at a time.
template <typename Visit>
void ForEachWave(const IndexLayout& layout, const Partition& partition, const BlockTable& table,
                 int64_t stripe, const Visit& visit) {
  const int64_t position = stripe * table.cache().geometry().block_tokens;
  std::vector<LaneBlock> blocks;
  for (int64_t lane = partition.first_lane; lane < partition.end_lane;) {
    Wave wave(table.cache());
    blocks.clear();
    for (; lane < partition.end_lane; ++lane) {
      if (layout.lane_shapes[lane] == nullptr || !table.Has(stripe, lane)) continue;
      if (!wave.Add(table.Block(stripe, lane))) break;
      blocks.push_back({lane, {table.Data(stripe, lane), position}});
    }
    wave.Start();
    wave.Wait();
    visit(blocks);
  }
}

std::vector<IndexPages> EmptyParts(const IndexLayout& layout) {
  std::vector<IndexPages> parts;
  parts.reserve(layout.parts.size());
  for (size_t partition = 0; partition < layout.parts.size(); ++partition)
    parts.emplace_back(layout, partition);
  return parts;
}

}  // namespace

KeyIndex KeyIndex::Fork(int64_t blocks) const {
  KeyIndex fork;
  if (blocks_ == 0 || blocks < layout_->statistics_stripes) return fork;
  fork.layout_ = layout_;
  fork.blocks_ = std::min(blocks, blocks_);
  for (const IndexPages& part : parts_) fork.parts_.push_back(part.Fork(fork.blocks_));
  return fork;
}

void KeyIndex::CatchUp(const IndexLayout& layout, const BlockTable& table, int64_t most_blocks) {
  const int64_t sealed = table.sealed_stripes() - table.retention().sink_stripes;
  if (sealed < layout.statistics_stripes) return;
  if (!fitted()) Fit(layout, table);
  while (blocks_ < std::min(sealed, most_blocks)) {
    for (IndexPages& part : parts_) AddBlock(part, table);
    if (++blocks_ % kIndexPageBlocks != 0 || layout.host == nullptr) continue;
    for (IndexPages& part : parts_) part.MoveToHost(blocks_ / kIndexPageBlocks - 1);
  }
}

void KeyIndex::Fit(const IndexLayout& layout, const BlockTable& table) {
  std::vector<IndexPages> parts = EmptyParts(layout);
  for (const IndexPages& part : parts) {
    for (int64_t before = 0; before < layout.statistics_stripes; ++before) {
      ForEachWave(layout, part.partition(), table, table.retention().sink_stripes + before,
                  [&](std::span<const LaneBlock> blocks) {
                    for (const auto& [lane, block] : blocks) {
                      part.partition().backend->FitIndex(*layout.lane_shapes[lane], block, before,
                                                         part.StatisticsOf(lane));
                    }
                  });
    }
  }
  layout_ = &layout;
  parts_ = std::move(parts);
}

void KeyIndex::AddBlock(IndexPages& part, const BlockTable& table) const {
  const IndexLayout& layout = *layout_;
  const int64_t page = blocks_ / kIndexPageBlocks;
  part.Cover(page + 1);
  std::vector<IndexEntry> entries;
  const auto add = [&](std::span<const LaneBlock> blocks) {
    for (size_t i = 0; i < blocks.size(); ++i) {
      const auto& [lane, block] = blocks[i];
      entries.push_back({block, part.StatisticsOf(lane), layout.per_token[lane],
                         part.Strip(page, lane), blocks_ % kIndexPageBlocks});
      // Lanes that rotate alike go together.
      const HeadShape& shape = *layout.lane_shapes[lane];
      if (i + 1 == blocks.size() ||
          layout.lane_shapes[blocks[i + 1].lane]->rope.frequencies() != shape.rope.frequencies()) {
        part.partition().backend->AddToIndex(shape, entries);
        entries.clear();
      }
    }
  };
  ForEachWave(layout, part.partition(), table, table.retention().sink_stripes + blocks_, add);
}

void KeyIndex::RestoreStatistics(const IndexLayout& layout, const std::byte* bytes) {
  layout_ = &layout;
  parts_ = EmptyParts(layout);
  for (IndexPages& part : parts_) part.RestoreStatistics(bytes);
}

void KeyIndex::RestorePage(const std::byte* bytes) {
  for (IndexPages& part : parts_) part.RestorePage(blocks_ / kIndexPageBlocks, bytes);
  blocks_ += kIndexPageBlocks;
}

void KeyIndex::CopyStatisticsOut(std::byte* bytes) const {
  for (const IndexPages& part : parts_) part.CopyStatisticsOut(bytes);
}

void KeyIndex::CopyPageOut(int64_t page, std::byte* bytes) const {
  for (const IndexPages& part : parts_) part.CopyPageOut(page, bytes);
}

Voter KeyIndex::VoterOf(size_t partition, int64_t lane) const {
  return {.strip_offset = parts_[partition].StripOffset(lane),
          .per_token = IsPerToken(lane),
          .statistics = parts_[partition].StatisticsOf(lane)};
}

}  // namespace longhaul
