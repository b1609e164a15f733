// The device's state, its settings, and how errors are kept.
#include "tests/gpusim/runtime/device.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <mutex>
#include <string_view>
#include <utility>

#include "tests/gpusim/ptx/fault.h"
#include "tests/gpusim/runtime/recorder.h"

namespace gpusim {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

struct State {
  State() {
    Control& control = device.control;
    control.seed = seed = Setting("GPUSIM_SEED", 1);
    control.memory_bytes = Setting("GPUSIM_MEMORY", int64_t{2} << 30);
    control.pinned_limit_bytes = Setting("GPUSIM_PINNED", std::numeric_limits<int64_t>::max());
    control.first_failure = Setting("GPUSIM_FAIL_ALLOC", 0) - 1;
    control.failures = control.first_failure >= 0 ? 1 : 0;
    control.devices = std::min<int64_t>(Setting("GPUSIM_DEVICES", 1), kMostDevices);
    control.drop_waits_of_stream = -1;
    device.random.seed(seed);
    const char* table = std::getenv("GPUSIM_PROFILE");
    if (table != nullptr && *table != 0 && !Recorder::Get().WriteTableAtExit(table)) {
      std::fprintf(stderr, "gpusim: GPUSIM_PROFILE=%s is not a file that can be written\n", table);
      device.sticky = cudaErrorInitializationError;
    }
  }

  int64_t Setting(const char* name, int64_t otherwise) {
    const char* variable = std::getenv(name);
    const std::string_view text = variable == nullptr ? "" : variable;
    if (text.empty()) return otherwise;
    int64_t value = -1;
    const char* end = text.data() + text.size();
    const std::string_view unit(std::from_chars(text.data(), end, value).ptr, end);
    int shift = 0;
    for (const char* known : {"", "KiB", "MiB", "GiB"}) {
      const bool fits = value >= 0 && value <= std::numeric_limits<int64_t>::max() >> shift;
      if (unit == known && fits) return value << shift;
      shift += 10;
    }
    std::fprintf(stderr, "gpusim: %s=%s is not a whole number, or a size such as 512MiB\n", name,
                 variable);
    device.sticky = cudaErrorInitializationError;
    return otherwise;
  }

  std::mutex mutex;
  Device device;
  uint64_t seed;  // that device.random started from
};

// Never destroyed, because the program's static destructors may still call CUDA.
State& TheState() {
  static State& state = *new State;
  return state;
}

cudaError_t Run(State& state, const std::function<void(Device&)>& body) {
  Device& device = state.device;
  if (device.control.devices == 0) return cudaErrorNoDevice;
  if (device.control.has_failed) return cudaErrorLaunchFailure;
  if (device.sticky != cudaSuccess) return device.sticky;
  if (state.seed != device.control.seed) device.random.seed(state.seed = device.control.seed);
  try {
    body(device);
    return cudaSuccess;
  } catch (const Refusal& refusal) {
    return refusal.code;
  } catch (const std::bad_alloc&) {
    return cudaErrorMemoryAllocation;
  } catch (const Fault& fault) {
    std::fprintf(stderr, "gpusim: %s\n  seed %lu\n", fault.message.c_str(), state.seed);
    return device.sticky = fault.code;
  }
}

}  // namespace

int& Selected() {
  thread_local int selected = 0;
  return selected;
}

void Device::RequireDevice(const Stream* stream, int device, const char* what) {
  if (OwnerOf(stream) == device) return;
  std::fprintf(stderr, "gpusim: wrong device: %s of device %d is put on a stream of device %d\n",
               what, device, OwnerOf(stream));
  throw Refusal{cudaErrorInvalidResourceHandle};
}

Point Device::Enqueue(Stream* stream, std::function<void()> run) {
  Operation operation;
  if (run) {
    ++control.operations;
    operation.run = [this, user = OwnerOf(stream), run = std::move(run)] {
      memory.set_user(user);
      run();
    };
  }
  Point end = streams.Enqueue(stream, std::move(operation));
  control.longest_chain = std::max(control.longest_chain, end.chain);
  return end;
}

Stream* Device::StreamOf(cudaStream_t handle) const {
  if (handle == nullptr || handle == cudaStreamLegacy) return streams.default_stream();
  Stream* stream = streams.Find(handle);
  Require(stream != nullptr, cudaErrorInvalidResourceHandle);
  return stream;
}

Stream* Device::QueueOf(cudaStream_t handle, const char* what, cudaError_t code) {
  Stream* stream = StreamOf(handle);
  captures.CheckStream(stream, what, code);
  return stream;
}

cudaError_t Call(const std::function<void(Device&)>& body) {
  State& state = TheState();
  const std::lock_guard lock(state.mutex);
  const cudaError_t status = Run(state, body);
  if (status != cudaSuccess && status != cudaErrorNotReady) last_error = status;
  return status;
}

extern "C" {

Control* GpusimControl() { return &TheState().device.control; }

cudaError_t cudaPeekAtLastError() {
  State& state = TheState();
  const std::lock_guard lock(state.mutex);
  return state.device.sticky != cudaSuccess ? state.device.sticky : last_error;
}

cudaError_t cudaGetLastError() {
  const cudaError_t status = cudaPeekAtLastError();
  last_error = cudaSuccess;
  return status;
}

cudaError_t cudaDeviceReset() {
  State& state = TheState();
  const std::lock_guard lock(state.mutex);
  Device& device = state.device;
  if (device.sticky == cudaErrorInitializationError) return device.sticky;
  device.streams = {};
  device.events.clear();
  device.captures = {};
  device.graphs.clear();
  device.executables.clear();
  device.memory.Reset();
  device.control.live_bytes = device.control.pinned_bytes = 0;
  device.control.device_live_bytes = {};
  device.control.longest_chain = 0;
  return device.sticky = last_error = cudaSuccess;
}

}  // extern "C"
}  // namespace gpusim
