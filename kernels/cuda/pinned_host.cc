#include "kernels/cuda/pinned_host.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <iterator>
#include <utility>

namespace longhaul::cuda {

PinnedHost::~PinnedHost() {
  if (expected_.valid()) Unpin(expected_.get(), expected_bytes_);
}

// Pinning our own pages, in place of cudaHostAlloc's, keeps them huge and fit for direct I/O. They
// are made resident first, so that the driver doesn't hold its lock for that.
PinnedHost::Pinned PinnedHost::Pin(int64_t bytes) {
  Pinned pinned = {HostDevice::Allocate(bytes)};
  if (pinned.data == nullptr) return pinned;
  madvise(pinned.data, bytes, MADV_POPULATE_WRITE);
  pinned.status = cudaSetDevice(ordinal_);
  if (pinned.status == cudaSuccess)
    pinned.status =
        cudaHostRegister(pinned.data, bytes, cudaHostRegisterMapped | cudaHostRegisterPortable);
  if (pinned.status == cudaSuccess) {
    pinned.status = cudaHostGetDevicePointer(&pinned.mapped, pinned.data, 0);
    if (pinned.status != cudaSuccess) cudaHostUnregister(pinned.data);
  }
  if (pinned.status != cudaSuccess) cudaGetLastError();
  return pinned;
}

void PinnedHost::Unpin(const Pinned& pinned, int64_t bytes) {
  if (pinned.mapped != nullptr && cudaSetDevice(ordinal_) == cudaSuccess)
    cudaHostUnregister(pinned.data);
  if (pinned.data != nullptr) HostDevice::Free(pinned.data, bytes);
}

void PinnedHost::Expect(int64_t bytes) {
  constexpr int64_t kLeastBytes = 4 << 20;
  if (expected_.valid()) Unpin(expected_.get(), expected_bytes_);
  if (bytes < kLeastBytes) return;
  expected_bytes_ = bytes;
  // Where no thread can be started, Allocate does it.
  expected_ = std::async(std::launch::async | std::launch::deferred, &PinnedHost::Pin, this, bytes);
}

std::byte* PinnedHost::Allocate(int64_t bytes) {
  const Pinned pinned =
      expected_.valid() && bytes == expected_bytes_ ? expected_.get() : Pin(bytes);
  if (pinned.data == nullptr) return nullptr;
  mapped_[pinned.data] = static_cast<std::byte*>(pinned.mapped);
  if (pinned.status != cudaSuccess && !std::exchange(said_, true)) {
    Notify(
        notice_,
        fmt::format("no more host memory can be pinned ({}), so blocks reach the GPU more slowly",
                    cudaGetErrorString(pinned.status)));
  }
  return pinned.data;
}

void PinnedHost::Free(std::byte* data, int64_t bytes) {
  Unpin({data, Mapped(data)}, bytes);
  mapped_.erase(data);
}

std::byte* PinnedHost::Mapped(const std::byte* data) const {
  const auto& [start, mapped] = *std::prev(mapped_.upper_bound(data));
  return mapped == nullptr ? nullptr : mapped + (data - start);
}

}  // namespace longhaul::cuda
