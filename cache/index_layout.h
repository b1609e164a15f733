#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cache/partition.h"

namespace longhaul {

// What every index of one model has in common. A page has a *strip* for each lane, in order. Each
// partition's device has its own lanes' strips, and a saved page has them all.
struct IndexLayout {
  struct Part {
    const Partition* partition = nullptr;
    int64_t page_offset = 0;
    int64_t page_bytes = 0;
    mutable int64_t device_bytes = 0;  // That the pages of all indexes take.
  };

  // The partitions outlive it. Both lists are by lane. One that never selects has no shape, and the
  // others differ only in RoPE and scale. `per_token` says which keep a representative for each
  // token.
  IndexLayout(std::span<const Partition> partitions, const HeadShape& shape,
              std::vector<const HeadShape*> lane_shapes, std::vector<bool> per_token,
              int64_t statistics_stripes);

  static int64_t StatisticsBytes(const HeadShape& shape, int64_t lanes) {
    return lanes * shape.statistics_floats() * int64_t{sizeof(float)};
  }
  int64_t statistics_bytes() const { return StatisticsBytes(shape, std::ssize(per_token)); }

  const HeadShape& shape;  // For its sizes.
  std::vector<const HeadShape*> lane_shapes;
  std::vector<bool> per_token;
  int64_t statistics_stripes;          // The first after the sink.
  std::vector<int64_t> strip_offsets;  // By lane, in a whole page.
  int64_t page_bytes = 0;
  std::vector<Part> parts;  // By partition.
  // If set, a GPU has no room for the index, and pages move here as they fill.
  Device* host = nullptr;
};

}  // namespace longhaul
