#include <fmt/core.h>
#include <liburing.h>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include <array>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>

#include "io/check.h"
#include "io/io_queue.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

Error Unavailable(int error_number) {
  const char* hint = "";
  if (error_number == EPERM) hint = "; containers often forbid it";
  if (error_number == ENOMEM) hint = "; see `ulimit -l`";
  return {ErrorCode::kIo, fmt::format("io_uring is not available ({}{})",
                                      std::generic_category().message(error_number), hint)};
}

// liburing maps and unmaps by raw system calls. Unless it is told, ThreadSanitizer takes a new ring
// at the address of another thread's old one for the same memory.
#ifdef __SANITIZE_THREAD__
char rings = 0;
void AfterMapping() { __tsan_acquire(&rings); }
void BeforeUnmapping() { __tsan_release(&rings); }
#else
void AfterMapping() {}
void BeforeUnmapping() {}
#endif

// The ring has none of the set-up flags that tie it to one thread, and registers no buffers, since
// those count against the limit on locked memory.
class UringQueue final : public IoQueue {
 public:
  UringQueue() {
    if (const int result = io_uring_queue_init(kIoQueueDepth, &ring_, 0); result < 0) {
      throw Unavailable(-result);
    }
    AfterMapping();
    // A sandbox may allow a ring to be made and still forbid its use.
    if (const int result = io_uring_enter(ring_.ring_fd, 0, 0, 0, nullptr); result < 0) {
      io_uring_queue_exit(&ring_);
      throw Unavailable(-result);
    }
  }
  UringQueue(const UringQueue&) = delete;
  UringQueue& operator=(const UringQueue&) = delete;
  ~UringQueue() override {
    BeforeUnmapping();
    io_uring_queue_exit(&ring_);
  }

  void Submit(std::span<const IoTransfer> transfers) override {
    for (const IoTransfer& transfer : transfers) {
      io_uring_sqe* entry = io_uring_get_sqe(&ring_);
      LONGHAUL_CHECK(entry != nullptr);
      const auto prepare = transfer.is_write ? io_uring_prep_writev : io_uring_prep_readv;
      prepare(entry, transfer.descriptor, transfer.parts.data(), transfer.parts.size(),
              transfer.offset);
      entry->user_data = transfer.tag;
    }
    // Entries that the kernel doesn't take now stay in the ring, and Collect offers them again.
    io_uring_submit(&ring_);
  }

  std::span<const IoCompletion> Collect() override {
    while (io_uring_cq_ready(&ring_) == 0) {
      const int result = io_uring_submit_and_wait(&ring_, 1);
      if (result >= 0 || result == -EINTR) continue;
      LONGHAUL_CHECK(result == -EAGAIN || result == -EBUSY || result == -ENOMEM);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    std::array<io_uring_cqe*, kIoQueueDepth> entries;
    const unsigned count = io_uring_peek_batch_cqe(&ring_, entries.data(), entries.size());
    for (unsigned i = 0; i < count; ++i) {
      collected_[i] = {static_cast<int>(entries[i]->user_data), entries[i]->res};
    }
    io_uring_cq_advance(&ring_, count);
    return {collected_.data(), count};
  }

  std::string_view method() const override { return "uring"; }

 private:
  io_uring ring_{};
  std::array<IoCompletion, kIoQueueDepth> collected_{};
};

}  // namespace

std::unique_ptr<IoQueue> MakeUringQueue() { return std::make_unique<UringQueue>(); }

}  // namespace longhaul
