#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <future>
#include <map>
#include <utility>

#include "io/notice.h"
#include "kernels/device.h"

namespace longhaul::cuda {

// Main memory that the kernels of every GPU can reach, at one address. What the system won't pin is
// handed out all the same, with a notice, and has to go through a pinned stage. No transfer is
// using what is freed.
class PinnedHost final : public HostDevice {
 public:
  PinnedHost(int ordinal, NoticeFn notice) : ordinal_(ordinal), notice_(std::move(notice)) {}
  ~PinnedHost() override;

  std::byte* Allocate(int64_t bytes) override;
  // Pinning takes longer than a step, so another thread does it ahead.
  void Expect(int64_t bytes) override;
  void Free(std::byte* data, int64_t bytes) override;

  // The address that kernels know `data` by, or null if it isn't pinned.
  std::byte* Mapped(const std::byte* data) const;

 private:
  struct Pinned {
    std::byte* data = nullptr;
    void* mapped = nullptr;
    cudaError_t status = cudaSuccess;
  };

  // Any thread may call these two.
  Pinned Pin(int64_t bytes);
  void Unpin(const Pinned& pinned, int64_t bytes);

  int ordinal_;
  NoticeFn notice_;
  bool said_ = false;
  std::map<const std::byte*, std::byte*> mapped_;  // By the start of every allocation.
  std::future<Pinned> expected_;
  int64_t expected_bytes_ = 0;
};

}  // namespace longhaul::cuda
