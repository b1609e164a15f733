#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace longhaul {

// Runs loops on the calling thread and threads - 1 workers. A token takes some hundreds of loops of
// a few microseconds each, so workers spin between them, and sleep only after a while without work.
// A loop waits for its tasks, never for a worker, so a busy machine slows it no more than it must.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls task(i) for i in [0, count). Tasks don't throw. One loop at a time.
  template <typename Task>
  void ForEach(int64_t count, const Task& task) {
    if (count == 1 || workers_.empty()) {
      for (int64_t i = 0; i < count; ++i) task(i);
      return;
    }
    Run(count, &task, [](const void* self, int64_t i) { (*static_cast<const Task*>(self))(i); });
  }

 private:
  using Call = void (*)(const void* task, int64_t index);

  void Run(int64_t count, const void* task, Call call);
  void Drain();
  void Work();
  void Stop();

  // Written before `unclaimed_` is raised, and read only by a thread that has claimed a task.
  const void* task_ = nullptr;
  Call call_ = nullptr;
  int64_t count_ = 0;
  std::atomic<int64_t> unclaimed_ = 0;
  std::atomic<int64_t> unfinished_ = 0;

  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> workers_;
};

}  // namespace longhaul
