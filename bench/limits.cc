#include "bench/limits.h"

#include <atomic>
#include <cstring>

#include "engine/stopwatch.h"
#include "kernels/cpu/kernel_table.h"

namespace longhaul::bench {
namespace {

constexpr double kSeconds = 0.4;

// Repeats a loop of tasks, each of which returns the work that it did.
template <typename Task>
double Rate(ThreadPool& pool, int64_t tasks, const Task& task) {
  std::atomic<int64_t> work = 0;
  const Stopwatch stopwatch;
  while (stopwatch.seconds() < kSeconds) pool.ForEach(tasks, [&](int64_t i) { work += task(i); });
  return stopwatch.Rate(work);
}

}  // namespace

Limits::Limits(const Setup& setup, int64_t stream_bytes)
    : kernels_(cpu::PickKernels(setup.config.model.isa)),
      pool_(setup.threads),
      memory_(setup.device(), stream_bytes, "measuring the memory's bandwidth") {
  std::memset(memory_.data(), 1, memory_.size());
}

double Limits::FlopsPerSecond() {
  return Rate(pool_, 64 * pool_.threads(), [&](int64_t) {
    float operand = 0.5F;
    return kernels_.multiply_adds(100'000, &operand);
  });
}

double Limits::BytesPerSecond() {
  const int64_t tasks = 32 * pool_.threads();
  const int64_t bytes = RoundDown(memory_.size() / tasks, 256);
  return Rate(pool_, tasks, [&](int64_t i) {
    kernels_.stream(memory_.bytes().subspan(i * bytes, bytes));
    return bytes;
  });
}

}  // namespace longhaul::bench
