// Copy heads are the KV heads that look up where a token occurred before. They are the ones that
// find a fact in a long text, so the index spends its bytes on them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "engine/attention/layer_lanes.h"
#include "engine/tokenizer/tokenizer.h"
#include "kernels/device.h"
#include "kernels/views.h"

namespace longhaul {

// Watches a model read random tokens twice. A query head scores the attention that a token of the
// second reading pays to its twin in the first and to the twin's successor.
class CopyProbe {
 public:
  // It scores the layers that store keys of this shape.
  CopyProbe(const HeadShape& shape, std::span<const LayerLanes> lanes, int64_t length);

  static int64_t HostBytes(const HeadShape& shape, int64_t layers, int64_t length);

  // `length` seeded random tokens, twice.
  std::vector<int32_t> Tokens(const Tokenizer& tokenizer, int64_t vocab) const;

  // `projections` and `log_sums` are a layer's, for `rows` rows from `position`.
  void Observe(Device& device, int64_t layer, int64_t position, int64_t rows,
               const float* projections, const float* log_sums);

  // By lane: its best query head's score.
  std::vector<float> Scores() const;

 private:
  bool Watches(int64_t layer) const;

  const HeadShape& shape_;             // For its sizes.
  std::span<const LayerLanes> lanes_;  // By layer.
  int64_t length_;
  int64_t samples_;
  std::vector<float> keys_;     // [layer][sample][twin, successor][KV head][channel]
  std::vector<double> shares_;  // [layer][query head]
  std::vector<float> queries_;
  std::vector<float> log_sums_;
};

// By lane: whether it is among the `count` best. Ties go to the later lane.
std::vector<bool> BestLanes(std::span<const float> scores, int64_t count);

// Nothing if the file is missing or damaged.
std::optional<std::vector<float>> LoadCopyScores(const std::filesystem::path& path, int64_t lanes);
void SaveCopyScores(const std::filesystem::path& path, std::span<const float> scores);

}  // namespace longhaul
