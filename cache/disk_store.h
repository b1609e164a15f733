// The disk tier of one model: the runs that hold its texts, and scratch files for what spills.
//
// A stripe's *name* is a hash of its tokens and the name before it, starting from a fingerprint of
// all else that shapes KV. So finding a saved text, resuming one and sharing a prefix are one
// search.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "cache/geometry.h"
#include "cache/store_folder.h"
#include "cache/trace.h"
#include "io/async_file.h"
#include "io/notice.h"

namespace longhaul {

// Of whole stripes of tokens.
std::vector<uint64_t> NameStripes(std::span<const int32_t> tokens, int64_t block_tokens,
                                  uint64_t fingerprint);

struct SaveRequest {
  std::span<const uint64_t> names;
  Label label;
  // The size of the index file of a run of so many stripes. Empty if there is no index.
  std::function<int64_t(int64_t stripes)> index_bytes;
  int64_t spare_bytes = 0;  // What may be needed later. There must be room, but it is not taken.
  KvLayout layout;  // Of new stripes. Saved ones serve if they have the lanes that it keeps.
};

// Outlives its files. Making it touches nothing on the disk.
class DiskStore {
 public:
  using Opener = std::function<std::unique_ptr<AsyncFile>(const std::filesystem::path&)>;
  using Files = std::vector<std::unique_ptr<StripeFile>>;

  // `pins` gives what may never be removed to make room. Without it nothing is saved, and other
  // files in the folder neither count nor go. `notice` hears of each removal.
  DiskStore(const Geometry& geometry, std::filesystem::path dir, Opener open,
            std::function<Pins()> pins, NoticeFn notice = {});

  // The folder never holds more than `most_bytes`. Unused runs go once it would pass `keep_bytes`.
  void SetCapacity(int64_t most_bytes, int64_t keep_bytes);
  // Whether new scratch files are in main memory, for a disk that has no room for them.
  void set_scratch_in_memory(bool in_memory) { scratch_in_memory_ = in_memory; }
  // Of the stripes of the runs that are open.
  int64_t saved_bytes() const { return open_bytes_ - scratch_bytes_; }
  int64_t capacity_bytes() const { return most_bytes_; }
  int64_t peak_bytes() const { return peak_bytes_; }
  const StoreFolder& folder() const { return folder_; }

  // How many of a text's stripes are saved, up to a checkpoint.
  int64_t SavedStripes(std::span<const uint64_t> names,
                       const CheckpointSchedule& wanted = {}) const;
  // How far into the text runs of this version of the format reach, with every lane.
  int64_t StripesOfVersion(int version, std::span<const uint64_t> names) const;

  // The runs that have a text's stripes, in order. If they don't reach its end, the last has room
  // for the rest. Throws kDoesNotFit, having removed nothing, if that room can't be made.
  Files Open(const SaveRequest& request);

  // Those that have as much of a text as is saved. It adds nothing, and removes nothing.
  Files OpenSaved(const SaveRequest& request);

  // A run with room for a text's stripes from `first` on, or null if those before aren't saved.
  std::unique_ptr<StripeFile> OpenBranch(const SaveRequest& request, int64_t first);

  // A file that vanishes with the process.
  std::unique_ptr<StripeFile> OpenScratch(int64_t first_stripe, const KvLayout& layout);

  // Makes room for other files of the folder, whose lock the caller holds.
  void MakeRoom(int64_t bytes, int64_t spare_bytes = 0) const;

 private:
  friend class StripeFile;

  // Locks them against cuts, and counts this as a use.
  static void Use(std::vector<RunPart>& parts, int64_t text_stripes);
  // Whether the rest of a text can go onto the end of a run.
  bool CanAppend(const RunPart& part, const SaveRequest& request) const;
  RunPart NewRun(const SaveRequest& request, const SavedPath& before) const;
  // Makes room for the parts' stripes, and opens them.
  Files OpenFiles(std::vector<RunPart>&& parts, const SaveRequest& request);
  void NoticeEviction(const StoreFolder::Cuts& cuts) const;
  void ReserveScratch(int64_t more_bytes);
  void Count(int64_t bytes, bool scratch);
  Error Full(int64_t missing_bytes, const std::string& reason, int64_t kept_stripes) const;

  Geometry geometry_;
  StoreFolder folder_;
  Opener open_;
  std::function<Pins()> pins_;
  NoticeFn notice_;
  int64_t most_bytes_ = 0;
  int64_t keep_bytes_ = 0;
  int64_t open_bytes_ = 0;
  int64_t peak_bytes_ = 0;
  // Scratch files have no names, so the folder's size doesn't show them.
  int64_t scratch_bytes_ = 0;
  int64_t scratch_room_bytes_ = 0;
  bool scratch_in_memory_ = false;
};

}  // namespace longhaul
