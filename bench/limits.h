#pragma once

#include "engine/model/setup.h"
#include "kernels/cpu/isa.h"
#include "kernels/cpu/thread_pool.h"

namespace longhaul::bench {

// What the hardware can do with a set-up's threads and instruction set.
class Limits {
 public:
  // Memory is read in a buffer of `stream_bytes`, which gains from the caches as much as weights of
  // that size do.
  Limits(const Setup& setup, int64_t stream_bytes);

  // Of the multiply-add that products with bf16 weights use.
  double FlopsPerSecond();
  double BytesPerSecond();

 private:
  template <typename Work>
  double DeviceRate(int64_t amount, const Work& work);
  double DeviceFlopsPerSecond();

  const Setup& setup_;
  const cpu::KernelTable& kernels_;
  ThreadPool pool_;
  Buffer memory_;
};

}  // namespace longhaul::bench
