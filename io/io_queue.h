// The seam between AsyncFile and the system. A queue makes system calls and reports their raw
// results; retries, fallbacks and errors are handled once, above it, for every kind of queue.
#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "io/async_file.h"

namespace longhaul {

inline constexpr int kIoQueueDepth = 128;

// One preadv or pwritev. `parts` stays valid and unchanged until the completion is collected.
struct IoTransfer {
  int tag;  // Under kIoQueueDepth, and unlike that of any other transfer in the queue.
  int descriptor;
  bool is_write;
  int64_t offset;
  std::span<const iovec> parts;
};

struct IoCompletion {
  int tag;
  int64_t result;  // The bytes moved, which may be fewer than asked, or minus errno.
};

// Holds at most kIoQueueDepth transfers, and must be empty when destroyed.
class IoQueue {
 public:
  virtual ~IoQueue() = default;

  virtual void Submit(std::span<const IoTransfer> transfers) = 0;
  // Blocks until a transfer has ended, and returns all that have. Valid until the next Collect.
  virtual std::span<const IoCompletion> Collect() = 0;
  virtual std::string_view method() const = 0;
};

// Throws Error(kIo) with the reason where io_uring can't be used.
std::unique_ptr<IoQueue> MakeUringQueue();
std::unique_ptr<IoQueue> MakeThreadQueue();

std::unique_ptr<AsyncFile> OpenAsyncFile(const std::filesystem::path& path,
                                         std::unique_ptr<IoQueue> queue, const NoticeFn& notice);

}  // namespace longhaul
