#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "kernels/integers.h"

namespace longhaul {

class Link;

// The memory that a back end's kernels work on. Kernels and copies may run after their calls
// return, but always in order.
class Device {
 public:
  struct Move {
    std::byte* to = nullptr;
    const std::byte* from = nullptr;
  };

  struct Download {
    void* host = nullptr;
    const void* device = nullptr;
    int64_t bytes = 0;
  };

  virtual ~Device() = default;

  virtual std::string name() const = 0;

  // With any contents, aligned to 256 bytes, and in main memory to a page. Null if there is no
  // room.
  virtual std::byte* Allocate(int64_t bytes) = 0;
  virtual void Free(std::byte* data, int64_t bytes) = 0;
  // A hint that an allocation of this size comes next, in place of any earlier hint.
  virtual void Expect(int64_t /*bytes*/) {}
  // What an allocation really takes.
  virtual int64_t Footprint(int64_t bytes) const { return RoundUp(bytes, 4096); }

  // Both are done with the host's memory when they return.
  virtual void CopyIn(void* device, const void* host, int64_t bytes) = 0;
  virtual void CopyOut(void* host, const void* device, int64_t bytes) = 0;
  // The same for several, with one wait, or with none if they are all empty.
  virtual void CopyOutEach(std::span<const Download> downloads) {
    for (const Download& one : downloads) {
      if (one.bytes > 0) CopyOut(one.host, one.device, one.bytes);
    }
  }
  virtual void Copy(void* to, const void* from, int64_t bytes) = 0;
  virtual void Zero(std::span<std::byte> device);
  // Within the device. Each block has `bytes`, a multiple of 16.
  virtual void CopyBlocks(std::span<const Move> blocks, int64_t bytes) {
    for (const Move& block : blocks) Copy(block.to, block.from, bytes);
  }

  // A device may hold kernels back, to start many together. This starts them, as does any copy.
  virtual void Submit() {}
  // Waits for everything that has been asked for.
  virtual void Synchronize() {}

  // Null where the device's memory is main memory.
  virtual Link* link() { return nullptr; }
};

// Between a device's own memory and main memory. Transfers run in order, beside the kernels.
class Link {
 public:
  enum class Direction { kToDevice, kToHost };
  struct Transfer {
    std::byte* device = nullptr;
    std::byte* host = nullptr;
  };
  // An entry of a table on the device, and what it is to hold.
  struct Address {
    const std::byte** entry = nullptr;
    const std::byte* value = nullptr;
  };
  using Ticket = int64_t;  // 0 has always finished.

  // The main memory that transfers can reach. GPUs that were opened together share it.
  virtual Device& host() = 0;
  // Of the device's memory.
  virtual int64_t AvailableBytes() const = 0;
  virtual int64_t TotalBytes() const = 0;
  // Whether that comes out of main memory, as an integrated GPU's does.
  virtual bool SharesMainMemory() const = 0;

  // The address by which kernels can read some of host()'s memory, or null if they can't.
  virtual const std::byte* Mapped(const std::byte* host) const = 0;
  // In order with the kernels. No entry is there twice.
  virtual void SetAddresses(std::span<const Address> addresses) = 0;

  // Moves blocks of `bytes` each, a multiple of 16, once the kernels started so far have finished.
  virtual Ticket Start(Direction direction, std::span<const Transfer> transfers, int64_t bytes) = 0;
  // The same for one long range, which needs no kernel.
  virtual Ticket Upload(std::byte* device, std::span<const std::byte> host) = 0;
  // Makes later kernels wait for those transfers. The host goes on.
  virtual void HoldKernelsFor(Ticket ticket) = 0;
  virtual void Wait(Ticket ticket) = 0;

  // Copies from another GPU, in order with the kernels of both. The host goes on.
  virtual void Pull(void* to, Link& other, const void* from, int64_t bytes) = 0;

 protected:
  ~Link() = default;
};

// Main memory. Pages become resident when first touched, and go back to the system when freed.
class HostDevice : public Device {
 public:
  std::string name() const override { return "cpu"; }
  std::byte* Allocate(int64_t bytes) override;
  void Free(std::byte* data, int64_t bytes) override;
  void CopyIn(void* device, const void* host, int64_t bytes) override { Copy(device, host, bytes); }
  void CopyOut(void* host, const void* device, int64_t bytes) override {
    Copy(host, device, bytes);
  }
  void Copy(void* to, const void* from, int64_t bytes) override;
};

// Owns one allocation. The device outlives it.
class Buffer {
 public:
  Buffer() = default;
  // Throws kDoesNotFit, naming `purpose`.
  Buffer(Device& device, int64_t bytes, std::string_view purpose);
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  // An empty buffer when there is no room.
  static Buffer Try(Device& device, int64_t bytes);

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }
  std::span<std::byte> bytes() const { return {data_, static_cast<size_t>(size_)}; }
  template <typename T>
  T* As() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  Device* device_ = nullptr;
  std::byte* data_ = nullptr;
  int64_t size_ = 0;
};

// Lays arrays out in one buffer. Over a null base it only counts, so the code that places the
// arrays is also the code that sizes them.
class Arena {
 public:
  static constexpr int64_t kAlignment = 256;

  explicit Arena(std::byte* base = nullptr) : base_(base) {}

  template <typename T>
  T* Take(int64_t count) {
    const int64_t offset = used_;
    used_ += RoundUp(count * int64_t{sizeof(T)}, kAlignment);
    return base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + offset);
  }

  int64_t used_bytes() const { return used_; }

 private:
  std::byte* base_;
  int64_t used_ = 0;
};

}  // namespace longhaul
