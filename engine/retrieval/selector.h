#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/retrieval/rules.h"
#include "engine/retrieval/track.h"
#include "kernels/backend.h"
#include "kernels/device.h"

namespace longhaul {

// Picks the blocks that retrieving rows attend to, one layer at a time.
class Selector {
 public:
  Selector(Device& device, Backend& backend, const HeadShape& shape, const Rules& rules,
           int64_t layers, int64_t step_rows);

  // Makes room for a text of this many stripes.
  void Reserve(int64_t stripes);

  // Selects for the track's next `rows` rows, in order, since each carries its votes to the next.
  void Select(Track& track, int64_t layer, const float* projections, int64_t rows);

  // Call once every layer has selected for those rows, before they are committed.
  void Finish(Track& track, int64_t rows) const;

  // How many blocks the token at `position` selects for each KV head.
  int64_t Count(int64_t position) const;

  // The stripes of the last Select, ascending.
  std::span<const int32_t> Picks(int64_t row, int64_t kv_head, int64_t position) const;

 private:
  Device& device_;
  Backend& backend_;
  const HeadShape& shape_;
  const Rules& rules_;
  int64_t layers_;
  std::vector<float> turn_;
  std::vector<Voter> voters_;
  std::vector<int32_t> picks_;  // [row][KV head][top_k]
  Buffer workspace_;
};

}  // namespace longhaul
