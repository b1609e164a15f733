#include "kernels/device.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cstring>

#include "io/units.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

class HostDevice final : public Device {
 public:
  std::string name() const override { return "cpu"; }

  std::byte* Allocate(int64_t bytes) override {
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return nullptr;
    // Weights and blocks are streamed whole for every token, which small pages slow down.
    madvise(data, bytes, MADV_HUGEPAGE);
    return static_cast<std::byte*>(data);
  }

  void Free(std::byte* data, int64_t bytes) override { munmap(data, bytes); }

  void CopyIn(void* device, const void* host, int64_t bytes) override { Copy(device, host, bytes); }
  void CopyOut(void* host, const void* device, int64_t bytes) override {
    Copy(host, device, bytes);
  }
  void Copy(void* to, const void* from, int64_t bytes) override { std::memcpy(to, from, bytes); }
};

}  // namespace

std::unique_ptr<Device> MakeHostDevice() { return std::make_unique<HostDevice>(); }

Buffer::Buffer(Device& device, int64_t bytes, std::string_view purpose)
    : Buffer(Try(device, bytes)) {
  if (size_ != bytes) {
    throw Error(
        ErrorCode::kDoesNotFit,
        fmt::format("cannot allocate {} on {} for {}; free some memory, or lower cache.host",
                    FormatBytes(bytes), device.name(), purpose));
  }
}

Buffer Buffer::Try(Device& device, int64_t bytes) {
  Buffer buffer;
  buffer.device_ = &device;
  buffer.data_ = bytes > 0 ? device.Allocate(bytes) : nullptr;
  buffer.size_ = buffer.data_ != nullptr ? bytes : 0;
  return buffer;
}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  std::swap(device_, other.device_);
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Buffer::~Buffer() {
  if (data_ != nullptr) device_->Free(data_, size_);
}

}  // namespace longhaul
