// A block's shared memory, and the check for races on it.
//
// A clock ticks at every barrier. Each cell keeps a stamp (time, warp, lane) for its last write,
// its reads and its atomics. An earlier access is ordered before this one if it is the same
// thread's, or is older than the block's last barrier, or is the same warp's and older than this
// lane's last bar.warp.sync. So a race shows whichever of the two threads runs first.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace gpusim {

enum class Access { kRead, kWrite, kAtomic, kStartCopy, kFinishCopy };

class SharedMemory {
 public:
  // `cell_bytes` is a power of two, and no access is smaller.
  SharedMemory(uint64_t size, int cell_bytes);

  void StartBlock();
  void SyncBlock();
  void SyncWarp(int warp, uint32_t lanes);

  // Checks one aligned access of `bytes` for each of `lanes`, at offsets[lane]. Throws Fault.
  void Touch(Access access, int warp, uint32_t lanes, const uint64_t* offsets, int bytes);

  std::byte* data() { return data_.data(); }

 private:
  template <int kCells>
  void TouchCells(Access access, int warp, uint32_t lanes, const uint64_t* offsets);
  void Tick();

  std::vector<std::byte> data_;
  int cell_shift_;
  std::vector<uint32_t> writes_, reads_, atomics_;
  uint32_t now_ = 0;  // times are kept as the upper bits of a stamp
  uint32_t block_synced_ = 0;
  std::array<uint32_t, 1024> warp_synced_{};  // by thread
};

}  // namespace gpusim
