#include "tests/gpusim/ptx/global_memory.h"

#include <cstring>
#include <string>

#include "tests/gpusim/ptx/fault.h"

namespace gpusim {
namespace {

constexpr uint64_t kAlignment = 256;
// Wide enough that no 32-bit index reaches from one allocation into the next.
constexpr uint64_t kGap = uint64_t{1} << 36;

}  // namespace

const Range& GlobalMemory::Allocate(Range::Kind kind, uint64_t size, int owner) {
  Range range{.kind = kind, .size = size, .owner = owner};
  size_t room = size + kAlignment;
  range.storage = std::make_unique_for_overwrite<std::byte[]>(room);
  void* data = range.storage.get();
  range.data = static_cast<std::byte*>(std::align(kAlignment, size, data, room));
  std::memset(range.data, kPoison, size);
  if (range.on_host()) {
    range.address = reinterpret_cast<uint64_t>(range.data);
  } else {
    // Aligned as well as CUDA promises, and no better.
    range.address = next_ + kAlignment;
    next_ += (size / kGap + 2) * kGap;
  }
  const uint64_t address = range.address;
  return ranges_[address] = std::move(range);
}

bool GlobalMemory::Register(void* host, uint64_t size, int owner) {
  const auto address = reinterpret_cast<uint64_t>(host);
  const auto next = ranges_.lower_bound(address);
  if (Find(address) != nullptr || (next != ranges_.end() && next->first - address < size)) {
    return false;
  }
  ranges_[address] = {Range::Kind::kRegistered,      address, size,
                      static_cast<std::byte*>(host), nullptr, owner};
  return true;
}

void GlobalMemory::Reset() {
  std::erase_if(ranges_, [](const auto& at) { return at.second.kind != Range::Kind::kVariable; });
}

const Range* GlobalMemory::Find(uint64_t address) const {
  auto at = ranges_.upper_bound(address);
  if (at == ranges_.begin()) return nullptr;
  --at;
  return at->second.Holds(address, 1) ? &at->second : nullptr;
}

const Range& GlobalMemory::Require(uint64_t address, uint64_t bytes, int lane) const {
  const Range* range = Find(address);
  if (range != nullptr && range->Holds(address, bytes)) {
    if (range->owner == kAnyDevice || range->owner == user_) return *range;
    throw Fault{cudaErrorIllegalAddress,
                "wrong device: " + Hex(address) + " belongs to device " +
                    std::to_string(range->owner) + ", and is used on device " +
                    std::to_string(user_),
                lane};
  }
  std::string message = "out of bounds: " + std::to_string(bytes) + " bytes at " + Hex(address);
  auto near = ranges_.upper_bound(IsDeviceAddress(address) ? address + kGap / 2 : address);
  if (near != ranges_.begin()) {
    --near;
    message += ", offset " + std::to_string(static_cast<int64_t>(address - near->first)) +
               " from the nearest live range, which has " + std::to_string(near->second.size);
  }
  throw Fault{cudaErrorIllegalAddress, message, lane};
}

}  // namespace gpusim
