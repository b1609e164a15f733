#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "cache/index_layout.h"

namespace longhaul {

// The memory of one partition's part of an index.
class IndexPages {
 public:
  // A scan takes a little from every page, which is quicker in huge pages of memory. So a long
  // index grows by slabs, and may have one page to spare for so many that it has added.
  static constexpr int64_t kPagesPerSpare = 16;

  // It has zeros for statistics, and no pages. The layout outlives it.
  IndexPages(const IndexLayout& layout, size_t partition);
  IndexPages(IndexPages&&) = default;
  IndexPages& operator=(IndexPages&&) = default;

  // With the pages of so many blocks. It shares the full ones, and the statistics.
  IndexPages Fork(int64_t blocks) const;

  // Gives it so many pages. Those that it adds are on the device, and empty.
  void Cover(int64_t pages);
  // It has just filled, so no fork shares it yet.
  void MoveToHost(int64_t page);

  // The bytes are in main memory, and are those of every partition.
  void RestoreStatistics(const std::byte* bytes);
  void CopyStatisticsOut(std::byte* bytes) const;
  void RestorePage(int64_t page, const std::byte* bytes);
  void CopyPageOut(int64_t page, std::byte* bytes) const;

  const Partition& partition() const { return *part_->partition; }
  std::span<const std::byte* const> pages() const { return page_data_; }
  bool IsOnHost(int64_t page) const { return on_host_[page]; }
  float* StatisticsOf(int64_t lane) const;
  int64_t StripOffset(int64_t lane) const {
    return layout_->strip_offsets[lane] - part_->page_offset;
  }
  std::byte* Strip(int64_t page, int64_t lane) const {
    return pages_[page].get() + StripOffset(lane);
  }

 private:
  IndexPages() = default;

  Device& DeviceOf(bool on_host) const { return on_host ? *layout_->host : *partition().device; }
  int64_t statistics_offset() const;
  std::shared_ptr<std::byte> TakePage(bool on_host);
  void AddPage(bool on_host);

  const IndexLayout* layout_ = nullptr;
  const IndexLayout::Part* part_ = nullptr;
  std::shared_ptr<Buffer> statistics_;
  std::vector<std::shared_ptr<std::byte>> pages_;  // Each keeps its slab.
  std::vector<const std::byte*> page_data_;
  std::vector<bool> on_host_;
  // On the device, and on the host.
  std::array<std::vector<std::shared_ptr<std::byte>>, 2> spare_pages_;  // The next is last.
  std::array<int64_t, 2> own_pages_ = {};
};

}  // namespace longhaul
