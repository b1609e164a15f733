#include <pthread.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "io/io_queue.h"

namespace longhaul {
namespace {

// Workers sleep in the disk's queue, so their number follows what an SSD needs, not the cores.
constexpr int kMaxWorkers = 16;
// The default of 8 MiB each would count against `ulimit -v`, outside the memory plan.
constexpr size_t kStackBytes = size_t{256} << 10;

// Workers start when there is first work for them. If the system allows none, Collect does it.
class ThreadQueue final : public IoQueue {
 public:
  ThreadQueue() {
    workers_.reserve(kMaxWorkers);
    finished_.reserve(kIoQueueDepth);
    collected_.reserve(kIoQueueDepth);
  }
  ThreadQueue(const ThreadQueue&) = delete;
  ThreadQueue& operator=(const ThreadQueue&) = delete;

  ~ThreadQueue() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    work_ready_.notify_all();
    for (const pthread_t worker : workers_) pthread_join(worker, nullptr);
  }

  void Submit(std::span<const IoTransfer> transfers) override {
    {
      const std::lock_guard lock(mutex_);
      for (const IoTransfer& transfer : transfers) {
        waiting_[submitted_++ % kIoQueueDepth] = transfer;
      }
    }
    const int64_t wanted = std::min<int64_t>(kMaxWorkers, std::ssize(transfers));
    while (std::ssize(workers_) < wanted && StartWorker()) {
    }
    for (int64_t i = 0; i < wanted; ++i) work_ready_.notify_one();
  }

  std::span<const IoCompletion> Collect() override {
    std::unique_lock lock(mutex_);
    if (workers_.empty()) RunNext(lock);
    work_finished_.wait(lock, [&] { return !finished_.empty(); });
    collected_.clear();
    collected_.swap(finished_);
    return collected_;
  }

  std::string_view method() const override { return "threads"; }

 private:
  bool StartWorker() {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    pthread_t worker{};
    const bool started = pthread_create(&worker, &attributes, &Work, this) == 0;
    pthread_attr_destroy(&attributes);
    if (started) workers_.push_back(worker);
    return started;
  }

  static void* Work(void* argument) {
    auto& self = *static_cast<ThreadQueue*>(argument);
    std::unique_lock lock(self.mutex_);
    while (true) {
      self.work_ready_.wait(lock, [&] { return self.stopping_ || self.taken_ < self.submitted_; });
      if (self.stopping_) return nullptr;
      self.RunNext(lock);
    }
  }

  void RunNext(std::unique_lock<std::mutex>& lock) {
    const IoTransfer transfer = waiting_[taken_++ % kIoQueueDepth];
    lock.unlock();
    const auto call = transfer.is_write ? pwritev : preadv;
    const ssize_t count = call(transfer.descriptor, transfer.parts.data(),
                               static_cast<int>(transfer.parts.size()), transfer.offset);
    const IoCompletion completion{transfer.tag, count < 0 ? -errno : count};
    lock.lock();
    finished_.push_back(completion);
    work_finished_.notify_one();
  }

  // The caller's alone.
  std::vector<pthread_t> workers_;
  std::vector<IoCompletion> collected_;

  // Guards all below it.
  std::mutex mutex_;
  std::condition_variable work_ready_;
  std::condition_variable work_finished_;
  std::array<IoTransfer, kIoQueueDepth> waiting_{};  // A ring, from taken_ to submitted_.
  int64_t submitted_ = 0;
  int64_t taken_ = 0;
  std::vector<IoCompletion> finished_;
  bool stopping_ = false;
};

}  // namespace

std::unique_ptr<IoQueue> MakeThreadQueue() { return std::make_unique<ThreadQueue>(); }

}  // namespace longhaul
