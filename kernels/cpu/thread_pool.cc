#include "kernels/cpu/thread_pool.h"

#include <fmt/core.h>

#include <system_error>

#include "longhaul/error.h"

namespace longhaul {
namespace {

constexpr int kSpinsPerYield = 256;
constexpr int kSpinsBeforeSleep = 64 * kSpinsPerYield;  // Around half a millisecond.

// Yielding now and then lets a thread with a task run, when there are more threads than cores.
void Spin(int spins) {
  if (spins % kSpinsPerYield == 0) std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // Most cores do nothing for `yield`.
#endif
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  workers_.reserve(threads);
  try {
    while (this->threads() < threads) workers_.emplace_back([this] { Work(); });
  } catch (const std::system_error& error) {
    Stop();
    throw Error(ErrorCode::kDoesNotFit,
                fmt::format("cannot start {} threads: {}\n  this would fit: --set model.threads={}",
                            threads, error.code().message(), this->threads()));
  }
}

ThreadPool::~ThreadPool() { Stop(); }

void ThreadPool::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(int64_t count, const void* task, Call call) {
  task_ = task;
  call_ = call;
  count_ = count;
  unfinished_.store(count, std::memory_order_relaxed);
  unclaimed_ = count;
  if (sleepers_ > 0) {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  Drain();
  for (int spins = 1; unfinished_.load(std::memory_order_acquire) > 0;) {
    Spin(spins);
    spins = spins % kSpinsPerYield + 1;
  }
}

void ThreadPool::Drain() {
  int64_t left = unclaimed_.load(std::memory_order_relaxed);
  while (left > 0) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) continue;
    call_(task_, count_ - left);
    unfinished_.fetch_sub(1, std::memory_order_release);
    left = unclaimed_.load(std::memory_order_relaxed);
  }
}

void ThreadPool::Work() {
  int spins = 0;
  while (!stopping_.load(std::memory_order_relaxed)) {
    if (unclaimed_.load(std::memory_order_relaxed) > 0) {
      Drain();
      spins = 0;
    } else if (++spins < kSpinsBeforeSleep) {
      Spin(spins);
    } else {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, [this] { return stopping_ || unclaimed_ > 0; });
      --sleepers_;
      spins = 0;
    }
  }
}

}  // namespace longhaul
