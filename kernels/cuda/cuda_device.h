// A GPU's memory, and its two streams: one for kernels and their arguments, one for blocks.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "kernels/cuda/pinned_host.h"
#include "kernels/cuda/queue.h"
#include "kernels/device.h"

namespace longhaul::cuda {

class CudaDevice final : public Device, public Link {
 public:
  // The calling thread has selected the device.
  CudaDevice(int ordinal, const NoticeFn& notice);

  // Selects the device for the calling thread too, since any thread may be next.
  cudaStream_t stream() const;

  std::string name() const override;
  std::byte* Allocate(int64_t bytes) override;
  void Free(std::byte* data, int64_t bytes) override;
  int64_t Footprint(int64_t bytes) const override;
  void CopyIn(void* device, const void* host, int64_t bytes) override;
  void CopyOut(void* host, const void* device, int64_t bytes) override;
  void Copy(void* to, const void* from, int64_t bytes) override;
  void CopyBlocks(std::span<const Move> blocks, int64_t bytes) override;
  void Synchronize() override;
  Link* link() override { return this; }

  Device& host() override { return host_; }
  int64_t AvailableBytes() const override;
  Ticket Start(Direction direction, std::span<const Transfer> transfers, int64_t bytes) override;
  Ticket Upload(std::byte* device, std::span<const std::byte> host) override;
  void HoldKernelsFor(Ticket ticket) override;
  void Wait(Ticket ticket) override;

 private:
  // Transfers end in order, so an event that has been reused still stands for its old ticket.
  static constexpr int kEvents = 8;

  void Select() const;
  void BeginTransfer();
  Ticket EndTransfer();
  void StartThroughStage(Direction direction, std::span<const Transfer> transfers, int64_t bytes);

  int ordinal_;
  PinnedHost host_;
  Queue kernels_{host_};
  Queue transfers_{host_};
  Event kernels_so_far_ = MakeEvent();
  std::array<Event, kEvents> transferred_;
  Ticket issued_ = 0;
  Ticket finished_ = 0;
};

}  // namespace longhaul::cuda
