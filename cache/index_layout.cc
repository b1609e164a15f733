#include "cache/index_layout.h"

#include <utility>

namespace longhaul {

IndexLayout::IndexLayout(std::span<const Partition> partitions, const HeadShape& shape,
                         std::vector<const HeadShape*> lane_shapes, std::vector<bool> per_token,
                         int64_t statistics_stripes)
    : shape(shape),
      lane_shapes(std::move(lane_shapes)),
      per_token(std::move(per_token)),
      statistics_stripes(statistics_stripes) {
  for (const Partition& partition : partitions) {
    const int64_t start = page_bytes;
    for (int64_t lane = partition.first_lane; lane < partition.end_lane; ++lane) {
      strip_offsets.push_back(page_bytes);
      if (this->lane_shapes[lane] != nullptr)
        page_bytes += partition.backend->StripBytes(shape, this->per_token[lane]);
    }
    parts.push_back({&partition, start, page_bytes - start});
  }
}

}  // namespace longhaul
