#include "kernels/cuda/pinned_host.h"

#include <iterator>
#include <utility>

#include "kernels/cuda/handles.h"

namespace longhaul::cuda {

// Pinning our own pages, in place of cudaHostAlloc's, keeps them huge and fit for direct I/O.
std::byte* PinnedHost::Allocate(int64_t bytes) {
  Check(cudaSetDevice(ordinal_), "selecting the GPU");
  std::byte* data = HostDevice::Allocate(bytes);
  if (data == nullptr) return nullptr;
  void* mapped = nullptr;
  cudaError_t status = cudaHostRegister(data, bytes, cudaHostRegisterMapped);
  if (status == cudaSuccess) {
    status = cudaHostGetDevicePointer(&mapped, data, 0);
    if (status != cudaSuccess) cudaHostUnregister(data);
  }
  mapped_[data] = status == cudaSuccess ? static_cast<std::byte*>(mapped) : nullptr;
  if (status == cudaSuccess) return data;
  cudaGetLastError();
  if (!std::exchange(said_, true)) {
    Notify(
        notice_,
        fmt::format("no more host memory can be pinned ({}), so blocks reach the GPU more slowly",
                    cudaGetErrorString(status)));
  }
  return data;
}

void PinnedHost::Free(std::byte* data, int64_t bytes) {
  if (Mapped(data) != nullptr && cudaSetDevice(ordinal_) == cudaSuccess) cudaHostUnregister(data);
  mapped_.erase(data);
  HostDevice::Free(data, bytes);
}

std::byte* PinnedHost::Mapped(const std::byte* data) const {
  const auto& [start, mapped] = *std::prev(mapped_.upper_bound(data));
  return mapped == nullptr ? nullptr : mapped + (data - start);
}

}  // namespace longhaul::cuda
