#include <fmt/core.h>
#include <liburing.h>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include <array>
#include <bitset>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>

#include "io/check.h"
#include "io/io_queue.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

constexpr std::chrono::milliseconds kPause{1};
// Pauses in a row for a kernel that is short of memory, before the ring is given up.
constexpr int kMaxPauses = 1000;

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
// those count against the limit on locked memory. If it fails while in use, threads take over.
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
    if (threads_) return threads_->Submit(transfers);
    for (const IoTransfer& transfer : transfers) {
      io_uring_sqe* entry = io_uring_get_sqe(&ring_);
      LONGHAUL_CHECK(entry != nullptr);
      const auto prepare = transfer.is_write ? io_uring_prep_writev : io_uring_prep_readv;
      prepare(entry, transfer.descriptor, transfer.parts.data(), transfer.parts.size(),
              transfer.offset);
      entry->user_data = transfer.tag;
      held_.set(transfer.tag);
    }
    // Entries that the kernel doesn't take now stay in the ring, and Collect offers them again.
    io_uring_submit(&ring_);
  }

  std::span<const IoCompletion> Collect() override {
    if (threads_) return threads_->Collect();
    for (int pauses = 0; io_uring_cq_ready(&ring_) == 0;) {
      const int result = io_uring_submit_and_wait(&ring_, 1);
      if (result >= 0 || result == -EINTR) continue;
      const bool may_pass = result == -EAGAIN || result == -EBUSY || result == -ENOMEM;
      if (!may_pass || ++pauses > kMaxPauses) return GiveUpRing();
      std::this_thread::sleep_for(kPause);
    }
    return {collected_.data(), TakeCompletions()};
  }

  std::string_view method() const override { return threads_ ? threads_->method() : "uring"; }

 private:
  size_t TakeCompletions() {
    std::array<io_uring_cqe*, kIoQueueDepth> entries;
    const unsigned count = io_uring_peek_batch_cqe(&ring_, entries.data(), entries.size());
    for (unsigned i = 0; i < count; ++i) {
      collected_[i] = {static_cast<int>(entries[i]->user_data), entries[i]->res};
      held_.reset(collected_[i].tag);
    }
    io_uring_cq_advance(&ring_, count);
    return count;
  }

  // Ends every transfer, with no more system calls on the ring. The kernel may still be using their
  // buffers, so this waits until each has a result, was never taken, or is counted among those
  // whose result was dropped (which is what EBADR reports). The last two kinds are cancelled.
  std::span<const IoCompletion> GiveUpRing() {
    while (io_uring_cq_ready(&ring_) + io_uring_sq_ready(&ring_) +
               io_uring_smp_load_acquire(ring_.cq.koverflow) <
           held_.count()) {
      std::this_thread::sleep_for(kPause);
    }
    threads_ = MakeThreadQueue();
    size_t count = TakeCompletions();
    for (int tag = 0; tag < kIoQueueDepth; ++tag) {
      if (held_[tag]) collected_[count++] = {tag, -ECANCELED};
    }
    return {collected_.data(), count};
  }

  io_uring ring_{};
  std::array<IoCompletion, kIoQueueDepth> collected_{};
  std::bitset<kIoQueueDepth> held_;   // By tag: submitted to the ring, and not yet collected.
  std::unique_ptr<IoQueue> threads_;  // Null until the ring is given up.
};

}  // namespace

std::unique_ptr<IoQueue> MakeUringQueue() { return std::make_unique<UringQueue>(); }

}  // namespace longhaul
