// The addresses that the device can reach: its own allocations, and pinned host memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

namespace gpusim {

inline constexpr int kPoison = 0xFF;
inline constexpr int kAnyDevice = -1;

struct Range {
  enum class Kind { kDevice, kVariable, kRegistered, kHostAlloc };

  bool on_host() const { return kind == Kind::kRegistered || kind == Kind::kHostAlloc; }
  bool Holds(uint64_t first, uint64_t bytes) const {
    return first - address <= size && bytes <= size - (first - address);
  }
  std::byte* At(uint64_t first) const { return data + (first - address); }

  Kind kind = Kind::kDevice;
  uint64_t address = 0;
  uint64_t size = 0;
  std::byte* data = nullptr;
  std::unique_ptr<std::byte[]> storage;  // null where the memory is the caller's
  int owner = kAnyDevice;                // the one device that may use it
};

class GlobalMemory {
 public:
  static bool IsDeviceAddress(uint64_t address) { return address >> 60 == kDeviceBase >> 60; }

  // Poisoned. Device addresses are never reused, so a stale pointer always faults.
  const Range& Allocate(Range::Kind kind, uint64_t size, int owner = kAnyDevice);
  // False if it overlaps another range.
  bool Register(void* host, uint64_t size, int owner);
  void Remove(uint64_t address) { ranges_.erase(address); }
  // Keeps the modules' variables, whose addresses are part of decoded kernels.
  void Reset();

  // The range that holds this byte, or null.
  const Range* Find(uint64_t address) const;
  // The device whose work runs next.
  void set_user(int device) { user_ = device; }
  // The range that holds all these bytes. Throws a Fault that blames `lane` if there is none, or
  // if it is another device's.
  const Range& Require(uint64_t address, uint64_t bytes, int lane = -1) const;

 private:
  // No process can map this, so host code that follows a device pointer crashes.
  static constexpr uint64_t kDeviceBase = uint64_t{1} << 60;

  std::map<uint64_t, Range> ranges_;
  uint64_t next_ = kDeviceBase;
  int user_ = 0;
};

}  // namespace gpusim
