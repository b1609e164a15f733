// Allocation, pinning and copies. A copy waits only where NVIDIA's "API synchronization behavior"
// says that it does.
#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "tests/gpusim/runtime/device.h"

namespace gpusim {
namespace {

using Kind = Range::Kind;

uint64_t AddressOf(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

bool Fits(size_t size, int64_t used, int64_t limit) {
  return used <= limit && size <= static_cast<uint64_t>(limit - used);
}

int64_t UsedBytes(const Control& control) {
  return control.device_live_bytes[Selected()] + control.taken_bytes[Selected()];
}

// Gives the size that the range had.
int64_t Release(Device& device, const void* pointer, Kind kind, cudaError_t otherwise) {
  const Range* range = device.memory.Find(AddressOf(pointer));
  Require(range != nullptr && range->kind == kind && range->address == AddressOf(pointer),
          otherwise);
  const int64_t size = range->size;
  device.memory.Remove(range->address);
  return size;
}

// One end of a copy.
struct Place {
  Place(const Device& device, const void* pointer, size_t size)
      : pointer(const_cast<void*>(pointer)),
        size(size),
        on_device(GlobalMemory::IsDeviceAddress(AddressOf(pointer))) {
    const Range* range = device.memory.Find(AddressOf(pointer));
    pageable = range == nullptr;
    Require(pageable ? !on_device && pointer != nullptr : range->Holds(AddressOf(pointer), size));
  }

  // Looked up when the copy runs, in case the memory has been released by then.
  void* Bytes(const Device& device) const {
    return pageable ? pointer
                    : device.memory.Require(AddressOf(pointer), size).At(AddressOf(pointer));
  }

  void* pointer;
  size_t size;
  bool on_device;
  bool pageable;
};

void Copy(Device& device, const Place& to, const Place& from, cudaMemcpyKind kind,
          cudaStream_t handle, bool async) {
  Stream* stream = device.QueueOf(handle, "a copy");
  const int direction =
      (from.on_device ? cudaMemcpyDeviceToHost : 0) | (to.on_device ? cudaMemcpyHostToDevice : 0);
  // Pinned memory has a device address too.
  const bool all_mapped = kind == cudaMemcpyDeviceToDevice && !from.pageable && !to.pageable;
  Require(kind == cudaMemcpyDefault || kind == direction || all_mapped);
  const bool within_device = direction == cudaMemcpyDeviceToDevice || all_mapped;
  const bool within_host = direction == cudaMemcpyHostToHost && !all_mapped;
  if (!async) device.captures.CheckUnsafeCall("cudaMemcpy");
  if (!async || from.pageable || to.pageable || within_host) ++device.control.waits;
  if (direction == cudaMemcpyHostToDevice) {
    ++device.control.copies_to_device;
    device.control.bytes_to_device += to.size;
  }
  if (direction == cudaMemcpyDeviceToHost) {
    ++device.control.copies_to_host;
    device.control.bytes_to_host += to.size;
  }
  if (from.pageable && to.on_device) {
    // The call returns once the bytes are staged, which is before they arrive.
    if (!async) device.Wait(device.Enqueue(stream, {}));
    const auto* bytes = static_cast<const std::byte*>(from.pointer);
    device.Enqueue(stream, [&device, to, staged = std::vector(bytes, bytes + from.size)] {
      std::memcpy(to.Bytes(device), staged.data(), to.size);
    });
    return;
  }
  const Point done = device.Enqueue(
      stream, [&device, to, from] { std::memmove(to.Bytes(device), from.Bytes(device), to.size); });
  if (!within_device && (!async || to.pageable || within_host)) device.Wait(done);
}

cudaError_t CallCopy(void* to, const void* from, size_t count, cudaMemcpyKind kind,
                     cudaStream_t stream, bool async) {
  return Call([&](Device& device) {
    if (count != 0) Copy(device, {device, to, count}, {device, from, count}, kind, stream, async);
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's
extern "C" {

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return Call([&](Device& device) {
    *total = device.control.memory_bytes;
    *free = std::max<int64_t>(device.control.memory_bytes - UsedBytes(device.control), 0);
  });
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return Call([&](Device& device) {
    Control& control = device.control;
    *devPtr = nullptr;
    device.captures.CheckUnsafeCall("cudaMalloc");
    const int64_t since_first = control.allocations++ - control.first_failure;
    const bool fails =
        control.first_failure >= 0 && since_first >= 0 && since_first < control.failures;
    Require(!fails && Fits(size, UsedBytes(control), control.memory_bytes),
            cudaErrorMemoryAllocation);
    if (size == 0) return;
    *devPtr = std::bit_cast<void*>(device.memory.Allocate(Kind::kDevice, size, Selected()).address);
    control.live_bytes += size;
    control.peak_bytes = std::max(control.peak_bytes, control.live_bytes);
    int64_t& peak = control.device_peak_bytes[Selected()];
    peak = std::max(peak, control.device_live_bytes[Selected()] += size);
  });
}

cudaError_t cudaFree(void* devPtr) {
  return Call([&](Device& device) {
    if (devPtr == nullptr) return;
    device.captures.CheckUnsafeCall("cudaFree");
    ++device.control.waits;
    const Range* range = device.memory.Find(AddressOf(devPtr));
    Require(range != nullptr && range->kind == Kind::kDevice);
    const int owner = range->owner;
    device.WaitForDevice(owner);
    const int64_t size = Release(device, devPtr, Kind::kDevice, cudaErrorInvalidValue);
    device.control.live_bytes -= size;
    device.control.device_live_bytes[owner] -= size;
  });
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned) {
  return Call([&](Device& device) {
    Control& control = device.control;
    *pHost = nullptr;
    device.captures.CheckUnsafeCall("cudaHostAlloc");
    ++control.pins;
    Require(Fits(size, control.pinned_bytes, control.pinned_limit_bytes),
            cudaErrorMemoryAllocation);
    if (size != 0) *pHost = device.memory.Allocate(Kind::kHostAlloc, size).data;
    control.pinned_bytes += size;
  });
}

cudaError_t cudaFreeHost(void* ptr) {
  return Call([&](Device& device) {
    if (ptr == nullptr) return;
    device.captures.CheckUnsafeCall("cudaFreeHost");
    ++device.control.waits;
    device.WaitForDevice(Selected());
    device.control.pinned_bytes -= Release(device, ptr, Kind::kHostAlloc, cudaErrorInvalidValue);
  });
}

cudaError_t cudaHostRegister(void* ptr, size_t size, unsigned flags) {
  return Call([&](Device& device) {
    Control& control = device.control;
    device.captures.CheckUnsafeCall("cudaHostRegister");
    ++control.pins;
    Require(ptr != nullptr && size != 0 && !GlobalMemory::IsDeviceAddress(AddressOf(ptr)));
    Require(Fits(size, control.pinned_bytes, control.pinned_limit_bytes),
            cudaErrorMemoryAllocation);
    const int owner = (flags & cudaHostRegisterPortable) != 0 ? kAnyDevice : Selected();
    Require(device.memory.Register(ptr, size, owner), cudaErrorHostMemoryAlreadyRegistered);
    control.pinned_bytes += size;
  });
}

// Nothing promises that this waits, so queued work that uses the memory faults.
cudaError_t cudaHostUnregister(void* ptr) {
  return Call([&](Device& device) {
    device.captures.CheckUnsafeCall("cudaHostUnregister");
    device.control.pinned_bytes -=
        Release(device, ptr, Kind::kRegistered, cudaErrorHostMemoryNotRegistered);
  });
}

cudaError_t cudaHostGetDevicePointer(void** pDevice, void* pHost, unsigned flags) {
  return Call([&](Device& device) {
    const Range* range = device.memory.Find(AddressOf(pHost));
    Require(flags == 0 && range != nullptr && range->on_host());
    *pDevice = pHost;
  });
}

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind kind) {
  return CallCopy(dst, src, count, kind, nullptr, false);
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return CallCopy(dst, src, count, kind, stream, true);
}

cudaError_t cudaMemcpyPeerAsync(void* dst, int dstDevice, const void* src, int srcDevice,
                                size_t count, cudaStream_t stream) {
  return Call([&](Device& device) {
    if (count == 0) return;
    const Place to(device, dst, count);
    const Place from(device, src, count);
    Require(to.on_device && from.on_device);
    device.control.bytes_between_devices += count;
    device.Enqueue(device.QueueOf(stream, "a copy"), [&device, to, from, dstDevice, srcDevice] {
      device.memory.set_user(srcDevice);
      const void* bytes = from.Bytes(device);
      device.memory.set_user(dstDevice);
      std::memmove(to.Bytes(device), bytes, to.size);
    });
  });
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return Call([&](Device& device) {
    if (count == 0) return;
    const Place to(device, devPtr, count);
    Require(!to.pageable);
    device.Enqueue(device.QueueOf(stream, "cudaMemsetAsync"),
                   [&device, to, value] { std::memset(to.Bytes(device), value, to.size); });
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace gpusim
