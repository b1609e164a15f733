#include "kernels/cuda/cuda_device.h"

#include <algorithm>
#include <cstring>

#include "kernels/cuda/launch.h"
#include "kernels/integers.h"

namespace longhaul::cuda {
namespace {

constexpr size_t kMostMoves = Queue::kMostBytes / sizeof(BlockMove);

}  // namespace

CudaDevice::CudaDevice(int ordinal, const NoticeFn& notice)
    : ordinal_(ordinal), host_(ordinal, notice) {
  for (Event& event : transferred_) event = MakeEvent();
}

void CudaDevice::Select() const { Check(cudaSetDevice(ordinal_), "selecting the GPU"); }

cudaStream_t CudaDevice::stream() const {
  Select();
  return kernels_.stream();
}

std::string CudaDevice::name() const { return fmt::format("cuda:{}", ordinal_); }

std::byte* CudaDevice::Allocate(int64_t bytes) {
  Select();
  void* data = nullptr;
  const cudaError_t status = cudaMalloc(&data, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  Check(status, "allocating");
  return static_cast<std::byte*>(data);
}

// A failure here is the context's, and the next call that can throw reports it.
void CudaDevice::Free(std::byte* data, int64_t /*bytes*/) {
  cudaSetDevice(ordinal_);
  cudaStreamSynchronize(kernels_.stream());
  cudaStreamSynchronize(transfers_.stream());
  cudaFree(data);
}

// The driver maps memory in pages of 2 MiB, which only small allocations share.
int64_t CudaDevice::Footprint(int64_t bytes) const {
  return RoundUp(bytes, bytes > 1 << 20 ? 2 << 20 : 512);
}

void CudaDevice::CopyIn(void* device, const void* host, int64_t bytes) {
  cudaStream_t on = stream();
  for (int64_t at = 0; at < bytes; at += Queue::kMostBytes) {
    const int64_t size = std::min(Queue::kMostBytes, bytes - at);
    const void* staged =
        std::memcpy(kernels_.Take(size), static_cast<const std::byte*>(host) + at, size);
    Check(cudaMemcpyAsync(static_cast<std::byte*>(device) + at, staged, size,
                          cudaMemcpyHostToDevice, on),
          "copying to the GPU");
  }
}

void CudaDevice::CopyOut(void* host, const void* device, int64_t bytes) {
  cudaStream_t on = stream();
  for (int64_t at = 0; at < bytes; at += Queue::kMostBytes) {
    const int64_t size = std::min(Queue::kMostBytes, bytes - at);
    std::byte* staged = kernels_.Take(size);
    Check(cudaMemcpyAsync(staged, static_cast<const std::byte*>(device) + at, size,
                          cudaMemcpyDeviceToHost, on),
          "copying from the GPU");
    kernels_.Finish();
    std::memcpy(static_cast<std::byte*>(host) + at, staged, size);
  }
}

void CudaDevice::Copy(void* to, const void* from, int64_t bytes) {
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream()), "copying on the GPU");
}

void CudaDevice::CopyBlocks(std::span<const Move> blocks, int64_t bytes) {
  cudaStream_t on = stream();
  while (!blocks.empty()) {
    const size_t count = std::min(blocks.size(), kMostMoves);
    std::byte* list = kernels_.Take(count * sizeof(BlockMove));
    for (size_t i = 0; i < count; ++i) {
      reinterpret_cast<BlockMove*>(list)[i] = {blocks[i].to, blocks[i].from};
    }
    Check(LaunchMoves(reinterpret_cast<BlockMove*>(host_.Mapped(list)), static_cast<int>(count),
                      static_cast<int>(bytes), on),
          "copying on the GPU");
    blocks = blocks.subspan(count);
  }
}

void CudaDevice::Synchronize() {
  Select();
  kernels_.Finish();
  transfers_.Finish();
}

int64_t CudaDevice::AvailableBytes() const {
  Select();
  size_t available = 0;
  size_t total = 0;
  Check(cudaMemGetInfo(&available, &total), "asking for the free memory");
  return static_cast<int64_t>(available);
}

void CudaDevice::BeginTransfer() {
  Check(cudaEventRecord(kernels_so_far_.get(), stream()), "recording an event");
  Check(cudaStreamWaitEvent(transfers_.stream(), kernels_so_far_.get()), "ordering the streams");
}

Link::Ticket CudaDevice::EndTransfer() {
  Check(cudaEventRecord(transferred_[++issued_ % kEvents].get(), transfers_.stream()),
        "recording an event");
  return issued_;
}

Link::Ticket CudaDevice::Upload(std::byte* device, std::span<const std::byte> host) {
  BeginTransfer();
  Check(cudaMemcpyAsync(device, host.data(), host.size(), cudaMemcpyHostToDevice,
                        transfers_.stream()),
        "copying to the GPU");
  return EndTransfer();
}

Link::Ticket CudaDevice::Start(Direction direction, std::span<const Transfer> transfers,
                               int64_t bytes) {
  BeginTransfer();
  // One kernel moves every block, reading its list and the host's memory across the bus.
  while (!transfers.empty()) {
    const size_t most = std::min(transfers.size(), kMostMoves);
    auto* moves = reinterpret_cast<BlockMove*>(transfers_.Take(most * sizeof(BlockMove)));
    size_t count = 0;
    for (; count < most; ++count) {
      std::byte* mapped = host_.Mapped(transfers[count].host);
      if (mapped == nullptr) break;
      std::byte* device = transfers[count].device;
      moves[count] =
          direction == Direction::kToDevice ? BlockMove{device, mapped} : BlockMove{mapped, device};
    }
    if (count == most) {
      const auto* list =
          reinterpret_cast<BlockMove*>(host_.Mapped(reinterpret_cast<std::byte*>(moves)));
      Check(
          LaunchMoves(list, static_cast<int>(count), static_cast<int>(bytes), transfers_.stream()),
          "moving blocks");
    } else {
      StartThroughStage(direction, transfers.first(most), bytes);
    }
    transfers = transfers.subspan(most);
  }
  return EndTransfer();
}

// For blocks that aren't all pinned. The host copies them too, so it first waits for the transfers
// that may still be using them.
void CudaDevice::StartThroughStage(Direction direction, std::span<const Transfer> transfers,
                                   int64_t bytes) {
  transfers_.Finish();
  const bool in = direction == Direction::kToDevice;
  const int64_t each = bytes + int64_t{sizeof(BlockMove)};
  while (!transfers.empty()) {
    const int64_t count = std::min(std::ssize(transfers), Queue::kMostBytes / each);
    std::byte* stage = transfers_.Take(count * each);
    std::byte* mapped = host_.Mapped(stage);
    auto* moves = reinterpret_cast<BlockMove*>(stage + count * bytes);
    for (int64_t i = 0; i < count; ++i) {
      std::byte* device = transfers[i].device;
      moves[i] = in ? BlockMove{device, mapped + i * bytes} : BlockMove{mapped + i * bytes, device};
      if (in) std::memcpy(stage + i * bytes, transfers[i].host, bytes);
    }
    Check(LaunchMoves(reinterpret_cast<BlockMove*>(mapped + count * bytes), static_cast<int>(count),
                      static_cast<int>(bytes), transfers_.stream()),
          "moving blocks");
    if (!in) transfers_.Finish();
    for (int64_t i = 0; !in && i < count; ++i) {
      std::memcpy(transfers[i].host, stage + i * bytes, bytes);
    }
    transfers = transfers.subspan(count);
  }
}

void CudaDevice::HoldKernelsFor(Ticket ticket) {
  Check(cudaStreamWaitEvent(stream(), transferred_[ticket % kEvents].get()),
        "ordering the streams");
}

void CudaDevice::Wait(Ticket ticket) {
  if (ticket <= finished_) return;
  Check(cudaEventSynchronize(transferred_[ticket % kEvents].get()), "waiting for blocks");
  finished_ = ticket;
}

}  // namespace longhaul::cuda
