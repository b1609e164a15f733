#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <string>

#include "kernels/device.h"

namespace longhaul::testing {

// Host memory that is counted, can be refused, and starts out as NaN in every float format. It
// comes from the heap, where AddressSanitizer guards its ends.
class FaultyDevice final : public Device {
 public:
  std::string name() const override { return "faulty"; }

  std::byte* Allocate(int64_t bytes) override {
    const int64_t index = allocations++;
    if (index >= first_failure && index - first_failure < failures) return nullptr;
    live_bytes += bytes;
    peak_bytes = std::max(peak_bytes, live_bytes);
    void* data = ::operator new(bytes, kPage);
    return static_cast<std::byte*>(std::memset(data, 0xFF, bytes));
  }

  void Free(std::byte* data, int64_t bytes) override {
    live_bytes -= bytes;
    ::operator delete(data, kPage);
  }

  void CopyIn(void* device, const void* host, int64_t bytes) override { Copy(device, host, bytes); }
  void CopyOut(void* host, const void* device, int64_t bytes) override {
    Copy(host, device, bytes);
  }
  void Copy(void* to, const void* from, int64_t bytes) override { std::memcpy(to, from, bytes); }

  // Allocations are counted from 0. This many in a row fail.
  int64_t first_failure = 0;
  int64_t failures = 0;

  int64_t allocations = 0;
  int64_t live_bytes = 0;
  int64_t peak_bytes = 0;

 private:
  static constexpr std::align_val_t kPage{4096};
};

}  // namespace longhaul::testing
