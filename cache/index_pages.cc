#include "cache/index_pages.h"

#include <algorithm>
#include <utility>

#include "kernels/integers.h"

namespace longhaul {
namespace {

// Some pages, which count towards a total while they live.
class Slab {
 public:
  Slab(Device& device, int64_t bytes, int64_t* total)
      : buffer_(device, bytes, "the index"), total_(total), counted_(device.Footprint(bytes)) {
    if (total_ != nullptr) *total_ += counted_;
  }
  Slab(const Slab&) = delete;
  Slab& operator=(const Slab&) = delete;
  ~Slab() {
    if (total_ != nullptr) *total_ -= counted_;
  }

  std::byte* data() const { return buffer_.data(); }

 private:
  Buffer buffer_;
  int64_t* total_;
  int64_t counted_;
};

}  // namespace

IndexPages::IndexPages(const IndexLayout& layout, size_t partition)
    : layout_(&layout), part_(&layout.parts[partition]) {
  statistics_ = std::make_shared<Buffer>(
      DeviceOf(false), IndexLayout::StatisticsBytes(layout.shape, part_->partition->lanes()),
      "the index");
  DeviceOf(false).Zero(statistics_->bytes());
}

IndexPages IndexPages::Fork(int64_t blocks) const {
  IndexPages fork;
  fork.layout_ = layout_;
  fork.part_ = part_;
  fork.statistics_ = statistics_;
  const int64_t full = blocks / kIndexPageBlocks;
  fork.pages_.assign(pages_.begin(), pages_.begin() + full);
  fork.page_data_.assign(page_data_.begin(), page_data_.begin() + full);
  fork.on_host_.assign(on_host_.begin(), on_host_.begin() + full);
  if (blocks % kIndexPageBlocks == 0) return fork;
  fork.AddPage(false);
  if (on_host_[full]) {
    DeviceOf(false).CopyIn(fork.pages_.back().get(), page_data_[full], part_->page_bytes);
  } else {
    DeviceOf(false).Copy(fork.pages_.back().get(), page_data_[full], part_->page_bytes);
  }
  return fork;
}

// A dropped block leaves its place empty, and the page may be saved.
void IndexPages::Cover(int64_t pages) {
  while (std::ssize(pages_) < pages) {
    AddPage(false);
    DeviceOf(false).Zero({pages_.back().get(), static_cast<size_t>(part_->page_bytes)});
  }
}

void IndexPages::MoveToHost(int64_t page) {
  std::shared_ptr<std::byte> moved = TakePage(true);
  DeviceOf(false).CopyOut(moved.get(), page_data_[page], part_->page_bytes);
  page_data_[page] = moved.get();
  on_host_[page] = true;
  spare_pages_[0].push_back(std::exchange(pages_[page], std::move(moved)));
}

int64_t IndexPages::statistics_offset() const {
  return IndexLayout::StatisticsBytes(layout_->shape, partition().first_lane);
}

void IndexPages::RestoreStatistics(const std::byte* bytes) {
  DeviceOf(false).CopyIn(statistics_->data(), bytes + statistics_offset(), statistics_->size());
}

void IndexPages::CopyStatisticsOut(std::byte* bytes) const {
  DeviceOf(false).CopyOut(bytes + statistics_offset(), statistics_->data(), statistics_->size());
}

// It may have the page already, if a later partition once had no room for its own.
void IndexPages::RestorePage(int64_t page, const std::byte* bytes) {
  if (std::ssize(pages_) == page) AddPage(layout_->host != nullptr);
  DeviceOf(on_host_[page])
      .CopyIn(pages_[page].get(), bytes + part_->page_offset, part_->page_bytes);
}

void IndexPages::CopyPageOut(int64_t page, std::byte* bytes) const {
  DeviceOf(on_host_[page]).CopyOut(bytes + part_->page_offset, page_data_[page], part_->page_bytes);
}

float* IndexPages::StatisticsOf(int64_t lane) const {
  return statistics_->As<float>() +
         (lane - partition().first_lane) * layout_->shape.statistics_floats();
}

std::shared_ptr<std::byte> IndexPages::TakePage(bool on_host) {
  std::vector<std::shared_ptr<std::byte>>& spares = spare_pages_[on_host ? 1 : 0];
  int64_t& own = own_pages_[on_host ? 1 : 0];
  if (spares.empty()) {
    Device& device = DeviceOf(on_host);
    const int64_t stride = RoundUp(part_->page_bytes, 256);
    int64_t count = std::clamp<int64_t>(own / kPagesPerSpare, 1, 64);
    // The plan counts single pages, and a GPU may round a slab up further than those.
    if (device.Footprint(count * stride) > count * device.Footprint(part_->page_bytes)) count = 1;
    const auto slab =
        std::make_shared<Slab>(device, count * stride, on_host ? nullptr : &part_->device_bytes);
    for (int64_t i = count - 1; i >= 0; --i) spares.emplace_back(slab, slab->data() + i * stride);
    own += count;
  }
  std::shared_ptr<std::byte> page = std::move(spares.back());
  spares.pop_back();
  return page;
}

void IndexPages::AddPage(bool on_host) {
  pages_.push_back(TakePage(on_host));
  page_data_.push_back(pages_.back().get());
  on_host_.push_back(on_host);
}

}  // namespace longhaul
