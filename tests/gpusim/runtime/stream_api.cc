// Streams and events.
#include "tests/gpusim/runtime/device.h"
#include "tests/gpusim/runtime/hook.h"
#include "tests/gpusim/runtime/recorder.h"

namespace gpusim {
namespace {

Event& EventOf(Device& device, cudaEvent_t event) {
  const auto found = device.events.find(event);
  Require(found != device.events.end(), cudaErrorInvalidResourceHandle);
  return *found->second;
}

}  // namespace

extern "C" {

cudaError_t GpusimEnqueue(cudaStream_t stream, const char* name, const NativeWork& work) {
  return Call([&](Device& device) {
    Stream* queue = device.QueueOf(stream, name);
    Device::RequireDevice(queue, Selected(), name);
    device.Enqueue(queue, [&device, name, work] {
      work([&](const void* pointer, uint64_t bytes) {
        const auto address = reinterpret_cast<uint64_t>(pointer);
        return device.memory.Require(address, bytes).At(address);
      });
      Recorder::Get().Add({.name = name});
    });
  });
}

cudaError_t cudaDeviceSynchronize() {
  return Call([](Device& device) {
    device.captures.CheckNone("cudaDeviceSynchronize");
    ++device.control.waits;
    device.WaitForDevice(Selected());
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return Call([&](Device& device) {
    Require(flags == cudaStreamDefault || flags == cudaStreamNonBlocking);
    *stream = reinterpret_cast<cudaStream_t>(
        device.streams.Create(device.control.streams++, flags == cudaStreamDefault, Selected()));
  });
}

// Its queued work still runs.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Call([&](Device& device) {
    Stream* found = device.StreamOf(stream);
    Require(found != device.streams.default_stream(), cudaErrorInvalidResourceHandle);
    device.captures.End(found);
    found->destroyed = true;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Call([&](Device& device) {
    Stream* queue =
        device.QueueOf(stream, "cudaStreamSynchronize", cudaErrorStreamCaptureUnsupported);
    device.captures.CheckUnsafeCall("cudaStreamSynchronize");
    ++device.control.waits;
    device.Wait(device.Enqueue(queue, {}));
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return Call([&](Device& device) {
    Require(flags == 0);
    Stream* waiter = device.QueueOf(stream, "cudaStreamWaitEvent", cudaErrorStreamCaptureIsolation);
    const Point& point = EventOf(device, event).point;
    if (waiter->number >= 0 && waiter->number == device.control.drop_waits_of_stream) return;
    device.streams.Enqueue(waiter, {.after = {point}});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return Call([&](Device& device) {
    auto made = std::make_unique<Event>(Event{Selected()});
    *event = reinterpret_cast<cudaEvent_t>(made.get());
    device.events[*event] = std::move(made);
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return Call([&](Device& device) {
    Require(device.events.erase(event) != 0, cudaErrorInvalidResourceHandle);
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Call([&](Device& device) {
    Event& own = EventOf(device, event);
    Stream* queue = device.QueueOf(stream, "cudaEventRecord");
    Device::RequireDevice(queue, own.device, "an event");
    own.point = device.Enqueue(queue, {});
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Call([&](Device& device) {
    device.captures.CheckUnsafeCall("cudaEventSynchronize");
    ++device.control.waits;
    device.Wait(EventOf(device, event).point);
  });
}

// Now and then the work turns out to be done, so that a loop that polls ends.
cudaError_t cudaEventQuery(cudaEvent_t event) {
  return Call([&](Device& device) {
    const Point& point = EventOf(device, event).point;
    device.captures.CheckUnsafeCall("cudaEventQuery");
    if (device.random() % 4 == 0) device.Wait(point);
    Require(point.reached(), cudaErrorNotReady);
  });
}

}  // extern "C"
}  // namespace gpusim
