#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/device.h"

namespace longhaul {

// The consecutive layers that one device runs, with their lanes and their part of a recurrent
// state. A model has one partition unless it is split over several GPUs.
struct Partition {
  int64_t layers() const { return end_layer - first_layer; }
  int64_t lanes() const { return end_lane - first_lane; }
  bool is_first() const { return index == 0; }
  // Its own, of a list by layer.
  template <typename T>
  std::span<const T> Of(const std::vector<T>& by_layer) const {
    return std::span(by_layer).subspan(first_layer, layers());
  }

  size_t index = 0;
  Device* device = nullptr;
  Backend* backend = nullptr;
  int64_t first_layer = 0;
  int64_t end_layer = 0;
  int64_t first_lane = 0;
  int64_t end_lane = 0;
  int64_t state_offset = 0;
  int64_t state_bytes = 0;
  bool is_last = true;  // It has the head, the drafters, and the blocks of saved states.
};

// Whether they all give the same bits.
inline bool AreAlike(std::span<const Partition> partitions) {
  return std::ranges::all_of(partitions, [&](const Partition& partition) {
    return partition.backend->name() == partitions.front().backend->name();
  });
}

}  // namespace longhaul
