// Lets a test steer gpusim from inside the process. See docs/gpusim.md.
#pragma once

#include <dlfcn.h>

#include <array>
#include <cstdint>

namespace gpusim {

inline constexpr int kMostDevices = 8;

// Change it only while no other thread is inside a CUDA call. A change holds from the next call.
struct Control {
  uint64_t seed;
  int64_t memory_bytes;                           // of each device
  std::array<int64_t, kMostDevices> taken_bytes;  // of that, by other programs
  int64_t pinned_limit_bytes;
  // `failures` cudaMalloc calls in a row fail, from the one made when `allocations` is
  // `first_failure`.
  int64_t first_failure;
  int64_t failures;
  int devices;
  bool unlike;      // Each device has a name of its own.
  bool integrated;  // As cudaGetDeviceProperties gives it.
  // cudaStreamWaitEvent is ignored on the stream created when `streams` had this value. -1: none.
  int64_t drop_waits_of_stream;
  bool refuses_graphs;  // cudaGraphInstantiate fails with cudaErrorMemoryAllocation.

  // Counters, which tests may read or reset.
  int64_t allocations;  // cudaMalloc calls, failed ones too
  int64_t streams;      // streams created
  int64_t live_bytes;
  int64_t peak_bytes;
  std::array<int64_t, kMostDevices> device_live_bytes;
  std::array<int64_t, kMostDevices> device_peak_bytes;
  int64_t pinned_bytes;
  int64_t pins;         // cudaHostRegister and cudaHostAlloc calls, failed ones too
  int64_t launches;     // kernels queued one by one: not captured ones, nor cuBLAS's
  int64_t graphs_made;  // instantiations that succeeded
  int64_t graph_launches;
  int64_t graph_kernels;  // kernels queued by graph launches
  // Calls that block the host: stream, event and device synchronisation, synchronous copies, copies
  // from or to pageable memory or within the host, cudaFree and cudaFreeHost.
  int64_t waits;
  int64_t copies_to_device;  // host-to-device copies queued
  int64_t bytes_to_device;
  int64_t copies_to_host;  // device-to-host copies queued
  int64_t bytes_to_host;
  int64_t bytes_between_devices;
  int64_t operations;  // kernels, GEMMs, copies and memsets queued
  // The longest chain of those in which each waits for the one before, directly or through the
  // host. Only cudaDeviceReset lowers it.
  int64_t longest_chain;

  bool has_failed;  // Every call fails, as after a kernel's fault.
};

// Null when the process uses the real CUDA runtime.
inline Control* FindControl() {
  void* function = dlsym(RTLD_DEFAULT, "GpusimControl");
  return function == nullptr ? nullptr : reinterpret_cast<Control* (*)()>(function)();
}

}  // namespace gpusim
