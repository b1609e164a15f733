// The disk tier: a folder of append-only files of stripes. docs/format.md describes them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cache/geometry.h"
#include "io/async_file.h"
#include "io/file.h"
#include "io/notice.h"
#include "kernels/device.h"

namespace longhaul {

class DiskStore;

// Blocks are numbered stripe * lanes + lane.
class StripeFile {
 public:
  StripeFile(const StripeFile&) = delete;
  StripeFile& operator=(const StripeFile&) = delete;
  ~StripeFile();

  int64_t stripes() const { return stripes_; }

  // Takes up the next stripe that an earlier process left in the file. False, with the rest of the
  // file cut off, when there is none or it is damaged.
  bool Recover();

  // One block per lane. The stripe is on its way to the drive when this returns.
  void Append(std::span<const std::byte* const> blocks);

  // Reads go out together at StartReads. FinishReads waits for them and checks each block. If
  // anything fails from QueueRead on, AbandonReads makes the slots safe to reuse.
  void QueueRead(int64_t block, std::byte* slot);
  void StartReads();
  void FinishReads();
  void AbandonReads();

  // A named file outlives this object unless its text was read to the end.
  void set_finished() { finished_ = true; }

 private:
  friend class DiskStore;

  StripeFile(DiskStore& store, File lock, std::optional<uint64_t> name);

  uint64_t ChecksumOf(int64_t block, const std::byte* data) const;
  void CountStripe();
  [[noreturn]] void ThrowFull(const char* reason) const;

  DiskStore& store_;
  const Geometry& geometry_;
  File lock_;  // Tells other processes that the file is in use.
  std::optional<uint64_t> name_;
  std::unique_ptr<AsyncFile> file_;
  bool finished_ = false;
  int64_t stripes_ = 0;
  int64_t expected_stripes_ = 0;  // For the message when the disk fills up.
  std::vector<uint64_t> checksums_;
  std::vector<IoRequest> reads_;
  std::vector<int64_t> read_blocks_;
};

// Outlives its files. It touches the disk only once one is opened.
class DiskStore {
 public:
  using Opener = std::function<std::unique_ptr<AsyncFile>(const std::filesystem::path&)>;

  DiskStore(Device& host, const Geometry& geometry, std::filesystem::path dir, Opener open,
            NoticeFn notice);

  // What files in `dir` could take in all, counting the room that they have already.
  static int64_t AvailableBytes(const std::filesystem::path& dir);

  void set_capacity_bytes(int64_t bytes) { capacity_bytes_ = bytes; }
  int64_t capacity_bytes() const { return capacity_bytes_; }
  int64_t peak_bytes() const { return peak_bytes_; }

  // The file of the text called `name`, with whatever an unfinished read left in it. Unfinished
  // reads of other texts are removed when they are old, or in the way of `stripes`.
  std::unique_ptr<StripeFile> OpenNamed(uint64_t name, int64_t stripes);

  // A file that vanishes with the process.
  std::unique_ptr<StripeFile> OpenScratch();

 private:
  friend class StripeFile;

  void Prepare();
  void RemoveLeftovers(int64_t needed_bytes);

  Device& host_;
  Geometry geometry_;
  std::filesystem::path dir_;
  Opener open_;
  NoticeFn notice_;
  Buffer record_;  // Stages one stripe.
  int64_t capacity_bytes_ = 0;
  int64_t used_bytes_ = 0;
  int64_t peak_bytes_ = 0;
};

}  // namespace longhaul
