// A GPU's memory, and its two streams: one for kernels and their arguments, one for blocks. Kernels
// are recorded, and start when anything else is asked of the device.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/launcher.h"
#include "kernels/cuda/pinned_host.h"
#include "kernels/cuda/queue.h"
#include "kernels/cuda/recording.h"
#include "kernels/device.h"

namespace longhaul::cuda {

class CudaDevice final : public Device, public Link {
 public:
  // The calling thread has selected the device.
  CudaDevice(int ordinal, const cudaDeviceProp& properties, std::shared_ptr<PinnedHost> host);

  int ordinal() const { return ordinal_; }

  // The kernels' stream, with all that was recorded on it.
  cudaStream_t stream();
  // For the next kernels, whose lists take at most so much of the table. Throws kDoesNotFit if the
  // table has to grow and can't.
  Recording& Record(int64_t table_bytes = 0);

  std::string name() const override;
  std::byte* Allocate(int64_t bytes) override;
  void Free(std::byte* data, int64_t bytes) override;
  int64_t Footprint(int64_t bytes) const override;
  void CopyIn(void* device, const void* host, int64_t bytes) override;
  void CopyOut(void* host, const void* device, int64_t bytes) override;
  void CopyOutEach(std::span<const Download> downloads) override;
  void Zero(std::span<std::byte> device) override;
  void Copy(void* to, const void* from, int64_t bytes) override;
  void CopyBlocks(std::span<const Move> blocks, int64_t bytes) override;
  void Submit() override;
  void Synchronize() override;
  Link* link() override { return this; }

  Device& host() override { return *host_; }
  int64_t AvailableBytes() const override;
  int64_t TotalBytes() const override { return total_bytes_; }
  bool SharesMainMemory() const override { return integrated_; }
  const std::byte* Mapped(const std::byte* host) const override { return host_->Mapped(host); }
  void SetAddresses(std::span<const Address> addresses) override;
  Ticket Start(Direction direction, std::span<const Transfer> transfers, int64_t bytes) override;
  Ticket Upload(std::byte* device, std::span<const std::byte> host) override;
  void HoldKernelsFor(Ticket ticket) override;
  void Wait(Ticket ticket) override;
  void Pull(void* to, Link& other, const void* from, int64_t bytes) override;

 private:
  // Transfers end in order, so an event that has been reused still stands for its old ticket.
  static constexpr int kEvents = 8;

  // For the calling thread, since any thread may be next.
  void Select() const;
  void Send(void* device, const void* host, int64_t bytes);
  // On the transfers' stream. The list is in pinned memory.
  void StartMoves(const BlockMove* moves, int64_t count, int64_t bytes);
  // Makes the stream wait for the kernels that have been asked for so far.
  void Precede(cudaStream_t other);
  Ticket EndTransfer();
  void StartThroughStage(Direction direction, std::span<const Transfer> transfers, int64_t bytes);

  int ordinal_;
  bool integrated_;
  int64_t total_bytes_;
  std::shared_ptr<PinnedHost> host_;
  PinnedHost rings_;  // Apart from that, since pinning selects the GPU that it was made for.
  Queue kernels_{rings_};
  Queue transfers_{rings_};
  Event kernels_so_far_ = MakeEvent();
  std::array<Event, kEvents> transferred_;
  Ticket issued_ = 0;
  Ticket finished_ = 0;
  Launcher launcher_;
  Launcher mover_;
  Recording recording_;
  Recording moves_;
  Owned<void*, cudaFree> table_;
  int64_t table_bytes_ = 0;
};

}  // namespace longhaul::cuda
