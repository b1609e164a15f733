#include "cache/key_index.h"

#include <algorithm>
#include <utility>

#include "cache/wave.h"
#include "kernels/integers.h"

namespace longhaul {
namespace {

struct LaneBlock {
  int64_t lane;
  BlockRef block;
};

// Calls visit(blocks) for those that a stripe has, a wave at a time.
template <typename Visit>
void ForEachWave(const BlockTable& table, int64_t stripe, const Visit& visit) {
  const Geometry& geometry = table.cache().geometry();
  std::vector<LaneBlock> blocks;
  for (int64_t lane = 0; lane < geometry.lanes;) {
    Wave wave(table.cache());
    blocks.clear();
    for (; lane < geometry.lanes; ++lane) {
      if (!table.Has(stripe, lane)) continue;
      if (!wave.Add(table.Block(stripe, lane))) break;
      blocks.push_back({lane, {table.Data(stripe, lane), stripe * geometry.block_tokens}});
    }
    wave.Start();
    wave.Wait();
    visit(blocks);
  }
}

}  // namespace

IndexLayout::IndexLayout(Device& device, Backend& backend, std::span<const HeadShape> layer_shapes,
                         std::vector<bool> per_token, int64_t statistics_stripes)
    : device(device),
      backend(backend),
      layer_shapes(layer_shapes),
      shape(layer_shapes.front()),
      per_token(std::move(per_token)),
      statistics_stripes(statistics_stripes) {
  for (const bool full : this->per_token) {
    strip_offsets.push_back(page_bytes);
    page_bytes += backend.StripBytes(shape, full);
  }
  empty_page.resize(page_bytes);
}

KeyIndex KeyIndex::Fork(int64_t blocks) const {
  KeyIndex fork;
  if (blocks_ == 0 || blocks < layout_->statistics_stripes) return fork;
  fork.layout_ = layout_;
  fork.statistics_ = statistics_;
  fork.blocks_ = std::min(blocks, blocks_);
  const int64_t full_pages = fork.blocks_ / kIndexPageBlocks;
  fork.pages_.assign(pages_.begin(), pages_.begin() + full_pages);
  fork.page_data_.assign(page_data_.begin(), page_data_.begin() + full_pages);
  if (fork.blocks_ % kIndexPageBlocks != 0) {
    fork.AddPage();
    layout_->device.Copy(fork.pages_.back().get(), page_data_[full_pages], layout_->page_bytes);
  }
  return fork;
}

void KeyIndex::CatchUp(const IndexLayout& layout, const BlockTable& table, int64_t most_blocks) {
  const int64_t sink = table.retention().sink_stripes;
  const int64_t sealed = table.sealed_stripes() - sink;
  if (sealed < layout.statistics_stripes) return;
  if (!fitted()) {
    auto statistics =
        std::make_shared<Buffer>(layout.device, layout.statistics_bytes(), "the index");
    for (int64_t before = 0; before < layout.statistics_stripes; ++before) {
      ForEachWave(table, sink + before, [&](std::span<const LaneBlock> blocks) {
        for (const auto& [lane, block] : blocks) {
          layout.backend.FitIndex(
              layout.ShapeOf(lane), block, before,
              statistics->As<float>() + lane * layout.shape.statistics_floats());
        }
      });
    }
    layout_ = &layout;
    statistics_ = std::move(statistics);
  }
  std::vector<IndexEntry> entries;
  for (; blocks_ < std::min(sealed, most_blocks); ++blocks_) {
    if (blocks_ == std::ssize(pages_) * kIndexPageBlocks) {
      AddPage();
      // A dropped block leaves its place empty, and the page may be saved.
      layout.device.CopyIn(pages_.back().get(), layout.empty_page.data(), layout.page_bytes);
    }
    ForEachWave(table, sink + blocks_, [&](std::span<const LaneBlock> blocks) {
      for (size_t i = 0; i < blocks.size(); ++i) {
        const auto& [lane, block] = blocks[i];
        entries.push_back({block, StatisticsOf(lane), layout.per_token[lane],
                           pages_.back().get() + layout.strip_offsets[lane],
                           blocks_ % kIndexPageBlocks});
        // Lanes that rotate alike go together.
        const HeadShape& shape = layout.ShapeOf(lane);
        if (i + 1 == blocks.size() ||
            layout.ShapeOf(blocks[i + 1].lane).rope.frequencies() != shape.rope.frequencies()) {
          layout.backend.AddToIndex(shape, entries);
          entries.clear();
        }
      }
    });
  }
}

void KeyIndex::RestoreStatistics(const IndexLayout& layout, const std::byte* bytes) {
  layout_ = &layout;
  statistics_ = std::make_shared<Buffer>(layout.device, layout.statistics_bytes(), "the index");
  layout.device.CopyIn(statistics_->data(), bytes, statistics_->size());
}

void KeyIndex::RestorePage(const std::byte* bytes) {
  AddPage();
  layout_->device.CopyIn(pages_.back().get(), bytes, layout_->page_bytes);
  blocks_ += kIndexPageBlocks;
}

Voter KeyIndex::VoterOf(int64_t lane) const {
  return {.strip_offset = layout_->strip_offsets[lane],
          .per_token = layout_->per_token[lane],
          .statistics = StatisticsOf(lane)};
}

float* KeyIndex::StatisticsOf(int64_t lane) const {
  return statistics_->As<float>() + lane * layout_->shape.statistics_floats();
}

void KeyIndex::AddPage() {
  if (spare_pages_.empty()) {
    Device& device = layout_->device;
    const int64_t stride = RoundUp(layout_->page_bytes, 256);
    int64_t count = std::clamp<int64_t>(own_pages_ / kPagesPerSpare, 1, 64);
    // The plan counts single pages, and a GPU may round a slab up further than those.
    if (device.Footprint(count * stride) > count * device.Footprint(layout_->page_bytes)) count = 1;
    const auto slab = std::make_shared<Buffer>(device, count * stride, "the index");
    for (int64_t i = count - 1; i >= 0; --i)
      spare_pages_.emplace_back(slab, slab->data() + i * stride);
  }
  pages_.push_back(spare_pages_.back());
  page_data_.push_back(pages_.back().get());
  spare_pages_.pop_back();
  ++own_pages_;
}

}  // namespace longhaul
