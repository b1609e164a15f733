// The state of all the simulated devices. Every call of the runtime holds its lock from start to
// end, and device work runs inside the call that waits for it.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "tests/gpusim/control.h"
#include "tests/gpusim/ptx/global_memory.h"
#include "tests/gpusim/runtime/captures.h"
#include "tests/gpusim/runtime/streams.h"

namespace gpusim {

// The limits of compute capability 8.0, but with the smaller shared memory of 8.6.
inline constexpr int kMaxThreads = 1024;
inline constexpr int kMaxBlock[] = {1024, 1024, 64};
inline constexpr int kMaxGrid[] = {0x7FFFFFFF, 65535, 65535};
inline constexpr int kMaxParameterBytes = 32764;
inline constexpr int kSharedBytes = 48 << 10;
inline constexpr int kOptInSharedBytes = 101376;
inline constexpr int kProcessorSharedBytes = 100 << 10;
inline constexpr int kProcessorThreads = 2048;

// Thrown to end a call with an error that does not stick.
struct Refusal {
  cudaError_t code;
};

inline void Require(bool condition, cudaError_t code = cudaErrorInvalidValue) {
  if (!condition) throw Refusal{code};
}

// A graph, or an executable copy of one. Its kernels run in order.
struct Graph {
  std::vector<std::function<void()>> kernels;
  int device = 0;
  Point last_launch;
};

struct Event {
  int device = 0;
  Point point;
};

// The calling thread's device.
int& Selected();

struct Device {
  Stream* StreamOf(cudaStream_t handle) const;
  // The stream, for `what`, which can't be captured. A capture refuses it with `code`.
  Stream* QueueOf(cudaStream_t handle, const char* what, cudaError_t code = cudaErrorNotSupported);
  static int OwnerOf(const Stream* stream) {
    return stream->is_default() ? Selected() : stream->device;
  }
  // Refuses `what` unless it is of the stream's device.
  static void RequireDevice(const Stream* stream, int device, const char* what);
  // The work may use only the memory of the stream's device.
  Point Enqueue(Stream* stream, std::function<void()> run);
  void Wait(const Point& point) { streams.RunUntil(point, random); }
  void WaitForDevice(int device) { streams.RunAll(device, random); }

  Control control{};
  GlobalMemory memory;
  Streams streams;
  std::map<const void*, std::unique_ptr<Event>> events;
  Captures captures;
  std::map<const void*, std::unique_ptr<Graph>> graphs, executables;
  std::mt19937_64 random;
  cudaError_t sticky = cudaSuccess;
};

// Runs the body of an API call, and turns what it throws into the call's status.
cudaError_t Call(const std::function<void(Device&)>& body);

}  // namespace gpusim
