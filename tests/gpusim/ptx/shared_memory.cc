#include "tests/gpusim/ptx/shared_memory.h"

#include <algorithm>
#include <bit>
#include <string>

#include "tests/gpusim/ptx/fault.h"
#include "tests/gpusim/ptx/global_memory.h"

namespace gpusim {
namespace {

// A stamp is time:20, warp:6, lane:6. The top bit of a warp or lane stands for several.
constexpr uint32_t kTick = 1 << 12;
constexpr uint32_t kThreadBits = kTick - 1;
constexpr uint32_t kWarpBits = 63 << 6;
constexpr uint32_t kSeveralWarps = 32 << 6;
constexpr uint32_t kSeveralLanes = 32;
// Later than any barrier and nobody's own, so that every access conflicts with it.
constexpr uint32_t kInFlight = ~uint32_t{0};

// One thread's view of earlier accesses. It has no branches, so that loops over cells vectorise.
struct Observer {
  uint32_t Unordered(uint32_t old) const {
    const uint32_t differs = old ^ stamp;
    const uint32_t horizon = (differs & kWarpBits) == 0 ? warp_synced : block_synced;
    return static_cast<uint32_t>(old >= horizon) & static_cast<uint32_t>((differs << 20) != 0);
  }
  // A stamp that stands for both `old` and this access.
  uint32_t Join(uint32_t old) const {
    const uint32_t several = ((old ^ stamp) & kWarpBits) == 0 ? kSeveralLanes : kSeveralWarps;
    return stamp | (several & -Unordered(old));
  }

  uint32_t stamp, block_synced, warp_synced;
};

[[noreturn]] void ReportRace(uint64_t offset, const char* earlier, uint32_t stamp, int lane) {
  const std::string where = " at shared offset " + std::to_string(offset);
  if (stamp == kInFlight) {
    throw Fault{cudaErrorLaunchFailure, "a cp.async" + where + " has not been waited for", lane};
  }
  const uint32_t warp = (stamp & kWarpBits) >> 6;
  std::string who = "thread " + std::to_string(warp * 32 + stamp % 32);
  if ((stamp & (kSeveralWarps | kSeveralLanes)) != 0) who = "several threads";
  throw Fault{cudaErrorLaunchFailure,
              "race" + where + ": no barrier since " + earlier + " by " + who, lane};
}

}  // namespace

SharedMemory::SharedMemory(uint64_t size, int cell_bytes)
    : data_(size),
      cell_shift_(std::countr_zero(static_cast<unsigned>(cell_bytes))),
      writes_(size >> cell_shift_),
      reads_(writes_.size()),
      atomics_(writes_.size()) {}

void SharedMemory::StartBlock() {
  std::fill(data_.begin(), data_.end(), std::byte{kPoison});
  SyncBlock();
}

void SharedMemory::Tick() {
  now_ += kTick;
  if (now_ < kInFlight - kThreadBits) return;
  // The clock has run out. Forgetting the past can hide a race, but can't invent one.
  for (auto* stamps : {&writes_, &reads_, &atomics_}) {
    std::replace_if(
        stamps->begin(), stamps->end(), [](uint32_t stamp) { return stamp != kInFlight; }, 0);
  }
  warp_synced_.fill(0);
  now_ = block_synced_ = kTick;
}

void SharedMemory::SyncBlock() {
  Tick();
  block_synced_ = now_;
}

void SharedMemory::SyncWarp(int warp, uint32_t lanes) {
  Tick();
  for (; lanes != 0; lanes &= lanes - 1) warp_synced_[warp * 32 + std::countr_zero(lanes)] = now_;
}

template <int kCells>
void SharedMemory::TouchCells(Access access, int warp, uint32_t lanes, const uint64_t* offsets) {
  // Copies, which the stores below can't be taken to change.
  const int shift = cell_shift_;
  const uint32_t warp_stamp = now_ | warp << 6;
  const uint32_t block_synced = block_synced_;
  const uint64_t cells = writes_.size();
  for (; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    const uint64_t offset = offsets[lane];
    const uint64_t cell = offset >> shift;
    if (cell >= cells || cell + kCells > cells) {
      throw Fault{cudaErrorIllegalAddress,
                  "out of bounds: " + std::to_string(kCells << cell_shift_) +
                      " bytes at shared offset " + std::to_string(offset) + " of " +
                      std::to_string(data_.size()),
                  lane};
    }
    const Observer me{warp_stamp | lane, block_synced,
                      std::max(block_synced, warp_synced_[warp * 32 + lane])};
    uint32_t* writes = &writes_[cell];
    uint32_t* reads = &reads_[cell];
    uint32_t* atomics = &atomics_[cell];
    const auto check = [&](const uint32_t* stamps, const char* earlier) {
      uint32_t latest = 0;
      for (int i = 0; i < kCells; ++i)
        latest |= static_cast<uint32_t>(stamps[i] >= me.block_synced);
      if (latest == 0) return;
      for (int i = 0; i < kCells; ++i) {
        if (me.Unordered(stamps[i]) != 0) ReportRace(offset, earlier, stamps[i], lane);
      }
    };
    if (access != Access::kFinishCopy) {
      check(writes, "a write");
      if (access != Access::kRead) check(reads, "a read");
      if (access != Access::kAtomic) check(atomics, "an atomic");
    }
    if (access == Access::kRead || access == Access::kAtomic) {
      uint32_t* stamps = access == Access::kRead ? reads : atomics;
#pragma GCC unroll 1  // or GCC unrolls it before it can vectorise it
      for (int i = 0; i < kCells; ++i) stamps[i] = me.Join(stamps[i]);
    } else {
      std::fill_n(writes, kCells, access == Access::kStartCopy ? kInFlight : me.stamp);
    }
  }
}

void SharedMemory::Touch(Access access, int warp, uint32_t lanes, const uint64_t* offsets,
                         int bytes) {
  switch (bytes >> cell_shift_) {
    case 1:
      return TouchCells<1>(access, warp, lanes, offsets);
    case 2:
      return TouchCells<2>(access, warp, lanes, offsets);
    case 4:
      return TouchCells<4>(access, warp, lanes, offsets);
    case 8:
      return TouchCells<8>(access, warp, lanes, offsets);
    default:
      return TouchCells<16>(access, warp, lanes, offsets);
  }
}

}  // namespace gpusim
