// Batches of reads and writes that run while the caller computes, past the page cache if possible.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "io/notice.h"

namespace longhaul {

inline constexpr int64_t kIoAlignment = 4096;

// The offset, the address and the size are all multiples of kIoAlignment.
struct IoRequest {
  int64_t offset;
  std::span<std::byte> bytes;
};

// One thread uses a file at a time, though not always the same thread. Requests started since the
// last Wait run in any order, so a write among them must overlap none of the others.
class AsyncFile {
 public:
  // Waits for the requests in flight, and drops those that have not begun.
  virtual ~AsyncFile() = default;

  // Both take any number of requests, copy the list and return at once. The buffers belong to the
  // file until Wait ends. Nothing is allocated unless the backlog is the longest so far.
  virtual void StartReads(std::span<const IoRequest> requests) = 0;
  virtual void StartWrites(std::span<const IoRequest> requests) = 0;

  // Returns, or throws the first failure, only when no request is in flight. A full disk is
  // kDoesNotFit; anything else, a read past the end included, is kIo. After a failure any of the
  // requests may be undone or half done, and the file is still usable.
  virtual void Wait() = 0;

  // "uring" or "threads".
  virtual std::string_view method() const = 0;
};

enum class IoMethod {
  kAuto,  // io_uring, or threads with a notice where the system refuses it.
  kUring,
  kThreads,
};

// Opens for reading and writing, creates with mode 0600, and never truncates. The file keeps a copy
// of `notice`, and calls it here or in Wait. A notice names the folder and not the file, so that a
// caller with many files can drop the repeats.
std::unique_ptr<AsyncFile> OpenAsyncFile(const std::filesystem::path& path, IoMethod method,
                                         const NoticeFn& notice);

}  // namespace longhaul
