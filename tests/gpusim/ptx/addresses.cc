// From a warp's addresses to checked host pointers.
#include <string>

#include "tests/gpusim/ptx/fault.h"
#include "tests/gpusim/ptx/warp.h"

namespace gpusim {
namespace {

using Addresses = std::array<uint64_t, kLanes>;

void ResolveGlobal(const Warp& warp, const Addresses& addresses, uint32_t lanes, int bytes,
                   Pointers& out) {
  // Nearly always, one pass serves every lane.
  while (lanes != 0) {
    const int first = std::countr_zero(lanes);
    const Range& range = warp.global->Require(addresses[first], bytes, first);
    const uint64_t start = range.address;
    const uint64_t last_offset = range.size - bytes;
    std::byte* data = range.data;
    uint32_t outside = 0;
#pragma GCC unroll 1
    for (int lane = 0; lane < kLanes; ++lane) {
      const uint64_t offset = addresses[lane] - start;
      out[lane] = offset <= last_offset && (lanes >> lane & 1) != 0 ? data + offset : out[lane];
      outside |= static_cast<uint32_t>(offset > last_offset) << lane;
    }
    lanes &= outside;
  }
}

void ResolveIn(Warp& warp, Space space, Access access, const Addresses& addresses, uint32_t lanes,
               int bytes, Pointers& out) {
  if (space == Space::kGlobal) return ResolveGlobal(warp, addresses, lanes, bytes, out);
  if (space == Space::kShared) {
    warp.shared->Touch(access, warp.index, lanes, addresses.data(), bytes);
    std::byte* data = warp.shared->data();
    return ForLanes(lanes, [&](int lane) { out[lane] = data + addresses[lane]; });
  }
  const bool is_local = space == Space::kLocal;
  const uint64_t size = is_local ? warp.local.size() / kLanes : warp.parameters.size();
  ForLanes(lanes, [&](int lane) {
    const uint64_t offset = addresses[lane];
    if (offset >= size || offset + bytes > size) {
      throw Fault{cudaErrorIllegalAddress,
                  "out of bounds: " + std::to_string(bytes) + " bytes at " +
                      (is_local ? "local" : "parameter") + " offset " + std::to_string(offset) +
                      " of " + std::to_string(size),
                  lane};
    }
    if (!is_local && access == Access::kWrite) {
      throw Fault{cudaErrorIllegalAddress, "a store to a kernel parameter", lane};
    }
    out[lane] = is_local ? &warp.local[lane * size + offset] : &warp.parameters[offset];
  });
}

}  // namespace

Pointers Resolve(Warp& warp, Space space, Access access, Operand base, int32_t offset,
                 uint32_t lanes, int bytes) {
  Addresses addresses;
  const Values<uint32_t> low = warp.Read(base);
  if (base.wide) {
    const Values<uint64_t> whole = warp.Read<uint64_t>(base);
    for (int lane = 0; lane < kLanes; ++lane) addresses[lane] = whole[lane] + offset;
  } else {
    for (int lane = 0; lane < kLanes; ++lane) addresses[lane] = low[lane] + offset;
  }
  uint32_t misaligned = 0;
#pragma GCC unroll 1
  for (int lane = 0; lane < kLanes; ++lane) {
    misaligned |= static_cast<uint32_t>(((low[lane] + offset) & (bytes - 1)) != 0) << lane;
  }
  if ((misaligned & lanes) != 0) {
    const int lane = std::countr_zero(misaligned & lanes);
    throw Fault{cudaErrorMisalignedAddress,
                "misaligned: " + std::to_string(bytes) + " bytes at " + Hex(addresses[lane]), lane};
  }
  Pointers out{};
  if (space == Space::kGeneric) {
    for (const Space window : {Space::kShared, Space::kLocal, Space::kParam}) {
      uint32_t inside = 0;
#pragma GCC unroll 1
      for (int lane = 0; lane < kLanes; ++lane) {
        inside |= static_cast<uint32_t>(addresses[lane] >> 60 == WindowOf(window) >> 60) << lane;
      }
      inside &= lanes;
      if (inside == 0) continue;
      ForLanes(inside, [&](int lane) { addresses[lane] -= WindowOf(window); });
      ResolveIn(warp, window, access, addresses, inside, bytes, out);
      lanes &= ~inside;
    }
    space = Space::kGlobal;
  }
  ResolveIn(warp, space, access, addresses, lanes, bytes, out);
  return out;
}

}  // namespace gpusim
