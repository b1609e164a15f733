#include "bench/limits.h"

#include <algorithm>
#include <atomic>
#include <random>
#include <vector>

#include "engine/common/stopwatch.h"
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
    : setup_(setup),
      kernels_(cpu::PickKernels(setup.config.model.isa)),
      pool_(setup.threads),
      memory_(setup.device(), stream_bytes, "measuring the memory's bandwidth") {
  // Varied values of a moderate size in any float format. A GPU runs faster on zeros.
  std::mt19937 random(1);
  std::vector<uint16_t> values(1 << 16);
  for (uint16_t& value : values) value = 0x3C00 | (random() & 0x80FF);
  const int64_t bytes = 2 * std::ssize(values);
  for (int64_t at = 0; at < memory_.size(); at += bytes) {
    setup.device().CopyIn(memory_.data() + at, values.data(), std::min(bytes, memory_.size() - at));
  }
}

// Repeats work on the device, `amount` each time.
template <typename Work>
double Limits::DeviceRate(int64_t amount, const Work& work) {
  work();
  setup_.device().Synchronize();
  int64_t done = 0;
  const Stopwatch stopwatch;
  while (stopwatch.seconds() < kSeconds) {
    for (int i = 0; i < 8; ++i, done += amount) work();
    setup_.device().Synchronize();
  }
  return stopwatch.Rate(done);
}

// What cuBLAS reaches on the largest of the model's matrices.
double Limits::DeviceFlopsPerSecond() {
  const int64_t rows = setup_.steps.prefill_rows;
  const Matrix matrix = {setup_.spec.stored_type, 2 * setup_.spec.WidestMlp(), setup_.spec.hidden,
                         memory_.data()};
  const Buffer in(setup_.device(), rows * matrix.inputs * 4, "measuring the peak");
  for (int64_t at = 0; at < in.size(); at += memory_.size()) {
    setup_.device().Copy(in.data() + at, memory_.data(), std::min(memory_.size(), in.size() - at));
  }
  const Buffer out(setup_.device(), rows * matrix.outputs * 4, "measuring the peak");
  const Buffer workspace(setup_.device(),
                         setup_.backend().MatmulWorkspaceBytes(rows, matrix.inputs, matrix.outputs),
                         "measuring the peak");
  return DeviceRate(2 * rows * matrix.inputs * matrix.outputs, [&] {
    setup_.backend().Multiply(
        {in.As<float>(), rows, matrix, nullptr, out.As<float>(), false, workspace.data(), 0});
  });
}

double Limits::FlopsPerSecond() {
  if (setup_.on_gpu()) return DeviceFlopsPerSecond();
  return Rate(pool_, 64 * pool_.threads(), [&](int64_t) {
    float operand = 0.5F;
    return kernels_.multiply_adds(100'000, &operand);
  });
}

double Limits::BytesPerSecond() {
  if (setup_.on_gpu()) {
    // A copy reads as much as it writes.
    const int64_t half = RoundDown(memory_.size() / 2, 256);
    return DeviceRate(2 * half,
                      [&] { setup_.device().Copy(memory_.data() + half, memory_.data(), half); });
  }
  const int64_t tasks = 32 * pool_.threads();
  const int64_t bytes = RoundDown(memory_.size() / tasks, 256);
  return Rate(pool_, tasks, [&](int64_t i) {
    kernels_.stream(memory_.bytes().subspan(i * bytes, bytes));
    return bytes;
  });
}

}  // namespace longhaul::bench
