#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace longhaul {

// The memory that a back end's kernels work on.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;

  // Page-aligned, with any contents. Returns null when there is no room.
  virtual std::byte* Allocate(int64_t bytes) = 0;
  virtual void Free(std::byte* data, int64_t bytes) = 0;

  virtual void CopyIn(void* device, const void* host, int64_t bytes) = 0;
  virtual void CopyOut(void* host, const void* device, int64_t bytes) = 0;
  virtual void Copy(void* to, const void* from, int64_t bytes) = 0;
};

// Main memory. Pages become resident when first touched, and go back to the system when freed.
std::unique_ptr<Device> MakeHostDevice();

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
  explicit Arena(std::byte* base = nullptr) : base_(base) {}

  template <typename T>
  T* Take(int64_t count) {
    const int64_t offset = used_;
    used_ += (count * int64_t{sizeof(T)} + kCacheLine - 1) / kCacheLine * kCacheLine;
    return base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + offset);
  }

  int64_t used_bytes() const { return used_; }

 private:
  static constexpr int64_t kCacheLine = 64;

  std::byte* base_;
  int64_t used_ = 0;
};

}  // namespace longhaul
