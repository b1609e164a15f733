#include "kernels/cuda/cuda_device.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "io/check.h"
#include "kernels/cuda/narrow.h"
#include "kernels/integers.h"

namespace longhaul::cuda {
namespace {

constexpr size_t kMostMoves = Queue::kMostBytes / sizeof(BlockMove);
constexpr int64_t kFirstTableBytes = 512 << 10;
// A long recording starts before it is complete, so that the GPU has something to do.
constexpr int64_t kMostRecordedKernels = 4096;

}  // namespace

CudaDevice::CudaDevice(int ordinal, const cudaDeviceProp& properties,
                       std::shared_ptr<PinnedHost> host)
    : ordinal_(ordinal),
      integrated_(properties.integrated != 0),
      total_bytes_(static_cast<int64_t>(properties.totalGlobalMem)),
      host_(std::move(host)),
      rings_(ordinal, [](const std::string&) {}),
      launcher_(kernels_.stream(), properties),
      mover_(transfers_.stream(), properties) {
  for (Event& event : transferred_) event = MakeEvent();
  Record(1);
}

void CudaDevice::Select() const { Check(cudaSetDevice(ordinal_), "selecting the GPU"); }

cudaStream_t CudaDevice::stream() {
  Submit();
  return kernels_.stream();
}

// The table has room for several of the largest lists, so that a step is seldom cut in two.
Recording& CudaDevice::Record(int64_t table_bytes) {
  if (2 * table_bytes > table_bytes_) {
    Synchronize();
    const int64_t bytes = std::max(kFirstTableBytes, 4 * table_bytes);
    void* table = nullptr;
    Check(cudaMalloc(&table, bytes), "allocating the kernels' table");
    table_.reset(table);
    table_bytes_ = bytes;
    recording_.Restart(static_cast<std::byte*>(table));
  }
  if (std::ssize(recording_.table()) + table_bytes > table_bytes_ ||
      recording_.count() >= kMostRecordedKernels)
    Submit();
  return recording_;
}

// Copies and kernels run in order, so each table can take the place of the last.
void CudaDevice::Submit() {
  Select();
  if (recording_.count() == 0) return;
  auto* table = static_cast<std::byte*>(table_.get());
  try {
    LONGHAUL_CHECK(std::ssize(recording_.table()) <= table_bytes_);
    Send(table, recording_.table().data(), std::ssize(recording_.table()));
    launcher_.Start(recording_);
  } catch (...) {
    recording_.Restart(table);
    throw;
  }
  recording_.Restart(table);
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
  try {
    Submit();
  } catch (const Error&) {
    cudaGetLastError();
  }
  cudaStreamSynchronize(kernels_.stream());
  cudaStreamSynchronize(transfers_.stream());
  cudaFree(data);
}

// The driver maps memory in pages of 2 MiB, which only small allocations share.
int64_t CudaDevice::Footprint(int64_t bytes) const {
  return RoundUp(bytes, bytes > 1 << 20 ? 2 << 20 : 512);
}

void CudaDevice::CopyIn(void* device, const void* host, int64_t bytes) {
  Submit();
  Send(device, host, bytes);
}

void CudaDevice::Send(void* device, const void* host, int64_t bytes) {
  cudaStream_t on = kernels_.stream();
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

void CudaDevice::CopyOutEach(std::span<const Download> downloads) {
  cudaStream_t on = stream();
  int64_t bytes = 0;
  for (const Download& one : downloads) bytes += one.bytes;
  if (bytes == 0 || bytes > Queue::kMostBytes) return Device::CopyOutEach(downloads);
  std::byte* const stage = kernels_.Take(bytes);
  std::byte* next = stage;
  for (const Download& one : downloads) {
    if (one.bytes == 0) continue;
    Check(cudaMemcpyAsync(next, one.device, one.bytes, cudaMemcpyDeviceToHost, on),
          "copying from the GPU");
    next += one.bytes;
  }
  kernels_.Finish();
  next = stage;
  for (const Download& one : downloads) {
    std::copy_n(next, one.bytes, static_cast<std::byte*>(one.host));
    next += one.bytes;
  }
}

void CudaDevice::Zero(std::span<std::byte> device) {
  if (device.empty()) return;
  Check(cudaMemsetAsync(device.data(), 0, device.size(), stream()), "clearing memory");
}

void CudaDevice::Copy(void* to, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream()), "copying on the GPU");
}

void CudaDevice::CopyBlocks(std::span<const Move> blocks, int64_t bytes) {
  static_assert(sizeof(Move) == sizeof(BlockMove));
  constexpr int64_t kMost = kFirstTableBytes / 4 / sizeof(Move);
  for (int64_t first = 0; first < std::ssize(blocks); first += kMost) {
    const auto part = blocks.subspan(first, std::min(kMost, std::ssize(blocks) - first));
    Recording& to = Record(Recording::BytesOf(part));
    LaunchMoves(reinterpret_cast<const BlockMove*>(to.Add(part)), Narrow(std::ssize(part)),
                Narrow(bytes), to);
  }
}

// Attention looks addresses up before the kernel ahead of it has ended, so these go on their own.
void CudaDevice::SetAddresses(std::span<const Address> addresses) {
  static_assert(sizeof(Address) == sizeof(BlockMove));
  while (!addresses.empty()) {
    const auto part = addresses.first(std::min(addresses.size(), kMostMoves));
    Submit();
    std::byte* list = kernels_.Take(part.size_bytes());
    std::memcpy(list, part.data(), part.size_bytes());
    LaunchSetAddresses(reinterpret_cast<const BlockMove*>(rings_.Mapped(list)),
                       Narrow(std::ssize(part)), recording_);
    Submit();
    addresses = addresses.subspan(part.size());
  }
}

void CudaDevice::StartMoves(const BlockMove* moves, int64_t count, int64_t bytes) {
  moves_.Restart(nullptr);
  LaunchMoves(
      reinterpret_cast<const BlockMove*>(rings_.Mapped(reinterpret_cast<const std::byte*>(moves))),
      Narrow(count), Narrow(bytes), moves_);
  mover_.Start(moves_);
}

void CudaDevice::Synchronize() {
  Submit();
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

void CudaDevice::Precede(cudaStream_t other) {
  Check(cudaEventRecord(kernels_so_far_.get(), stream()), "recording an event");
  Check(cudaStreamWaitEvent(other, kernels_so_far_.get()), "ordering the streams");
}

Link::Ticket CudaDevice::EndTransfer() {
  Check(cudaEventRecord(transferred_[++issued_ % kEvents].get(), transfers_.stream()),
        "recording an event");
  return issued_;
}

Link::Ticket CudaDevice::Upload(std::byte* device, std::span<const std::byte> host) {
  Precede(transfers_.stream());
  Check(cudaMemcpyAsync(device, host.data(), host.size(), cudaMemcpyHostToDevice,
                        transfers_.stream()),
        "copying to the GPU");
  return EndTransfer();
}

Link::Ticket CudaDevice::Start(Direction direction, std::span<const Transfer> transfers,
                               int64_t bytes) {
  Precede(transfers_.stream());
  // One kernel moves every block, reading its list and the host's memory across the bus.
  while (!transfers.empty()) {
    const size_t most = std::min(transfers.size(), kMostMoves);
    auto* moves = reinterpret_cast<BlockMove*>(transfers_.Take(most * sizeof(BlockMove)));
    size_t count = 0;
    for (; count < most; ++count) {
      std::byte* mapped = host_->Mapped(transfers[count].host);
      if (mapped == nullptr) break;
      std::byte* device = transfers[count].device;
      moves[count] =
          direction == Direction::kToDevice ? BlockMove{device, mapped} : BlockMove{mapped, device};
    }
    if (count == most) {
      StartMoves(moves, static_cast<int64_t>(count), bytes);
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
    std::byte* mapped = rings_.Mapped(stage);
    auto* moves = reinterpret_cast<BlockMove*>(stage + count * bytes);
    for (int64_t i = 0; i < count; ++i) {
      std::byte* device = transfers[i].device;
      moves[i] = in ? BlockMove{device, mapped + i * bytes} : BlockMove{mapped + i * bytes, device};
      if (in) std::memcpy(stage + i * bytes, transfers[i].host, bytes);
    }
    StartMoves(moves, count, bytes);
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

// Peer access stays off, so the driver takes the bytes through main memory. That works between any
// two cards.
void CudaDevice::Pull(void* to, Link& other, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  auto& source = dynamic_cast<CudaDevice&>(other);
  source.Precede(stream());
  Check(cudaMemcpyPeerAsync(to, ordinal_, from, source.ordinal_, bytes, stream()),
        "copying between GPUs");
  Precede(source.kernels_.stream());
}

}  // namespace longhaul::cuda
