#include "cache/saved_index.h"

#include <algorithm>
#include <cstring>

#include "io/checksum.h"
#include "io/file.h"
#include "io/mix.h"

namespace longhaul {
namespace {

constexpr int64_t kChecksumBytes = sizeof(uint64_t);

}  // namespace

SavedIndex::SavedIndex(const IndexLayout& layout, std::span<const uint64_t> names)
    : layout_(layout),
      names_(names),
      fingerprint_(Checksum(std::as_bytes(std::span(layout.strip_offsets)),
                            Mix(layout.page_bytes) + layout.statistics_stripes)) {}

int64_t SavedIndex::FileBytes(int64_t statistics_bytes, int64_t page_bytes, int64_t stripes) {
  return statistics_bytes + kChecksumBytes +
         CeilDiv(stripes, kIndexPageBlocks) * (page_bytes + kChecksumBytes);
}

bool SavedIndex::AddPage(KeyIndex& index, const BlockTable& table) {
  if (next_page_ < 0) next_page_ = index.blocks() / kIndexPageBlocks;
  const int64_t sink = table.retention().sink_stripes;
  const int64_t blocks = (next_page_ + 1) * kIndexPageBlocks;
  const int64_t last = sink + blocks - 1;
  const int64_t last_fitted = sink + layout_.statistics_stripes - 1;
  // A page depends on the statistics too, which may come from later stripes than its own.
  const int64_t last_source = std::max(last, last_fitted);
  if (last_source >= table.sealed_stripes()) return false;

  const StripeFile* file = table.Block(last, 0).segment->file();
  const Saved* run = file != nullptr ? file->saved() : nullptr;
  const int64_t page = next_page_++;
  if (run == nullptr) {
    index.CatchUp(layout_, table, blocks);
    return true;
  }
  const int64_t statistics_bytes = layout_.statistics_bytes();
  if (!index.fitted() && Load(*run, 0, statistics_bytes, last_fitted)) {
    index.RestoreStatistics(layout_, entry_.data());
  } else if (page == 0) {
    index.CatchUp(layout_, table, 0);
    entry_.resize(statistics_bytes);
    index.CopyStatisticsOut(entry_.data());
    Save(*run, 0, last_fitted);
  }
  const int64_t offset =
      FileBytes(statistics_bytes, layout_.page_bytes,
                RoundDown(last - run->ledger.header().first_stripe, kIndexPageBlocks));
  if (index.blocks() == blocks - kIndexPageBlocks &&
      Load(*run, offset, layout_.page_bytes, last_source)) {
    index.RestorePage(entry_.data());
  } else {
    index.CatchUp(layout_, table, blocks);
    entry_.resize(layout_.page_bytes);
    index.CopyPageOut(page, entry_.data());
    Save(*run, offset, last_source);
  }
  return true;
}

bool SavedIndex::Load(const Saved& run, int64_t offset, int64_t bytes, int64_t last_stripe) {
  entry_.resize(bytes + kChecksumBytes);
  try {
    File::OpenToRead(run.name.index()).ReadAt(offset, entry_);
  } catch (const Error&) {
    return false;
  }
  const uint64_t sum =
      Checksum(std::span(entry_).first(bytes), fingerprint_ + names_[last_stripe] + offset);
  return std::memcmp(&entry_[bytes], &sum, kChecksumBytes) == 0;
}

void SavedIndex::Save(const Saved& run, int64_t offset, int64_t last_stripe) {
  const int64_t bytes = std::ssize(entry_);
  entry_.resize(bytes + kChecksumBytes);
  const uint64_t sum =
      Checksum(std::span(entry_).first(bytes), fingerprint_ + names_[last_stripe] + offset);
  std::memcpy(&entry_[bytes], &sum, kChecksumBytes);
  try {
    File file = File::OpenToUpdate(run.name.index());
    // Only into room that was set aside, so that the cap holds.
    if (offset + std::ssize(entry_) <= file.Size()) file.WriteAt(offset, entry_);
  } catch (const Error&) {
    return;
  }
}

}  // namespace longhaul
