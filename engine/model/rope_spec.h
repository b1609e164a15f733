// Rotary position embeddings, as config.json describes them.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/model/config_object.h"

namespace longhaul {

// The longest length that a configuration may state.
inline constexpr int64_t kMaxModelTokens = int64_t{1} << 30;

// The members mean what their namesakes in ModelSpec do.
struct RopeSpec {
  std::vector<double> frequencies;
  double magnitude = 1;
  int64_t trained_tokens = 0;
};

// `max_positions` is max_position_embeddings, or the family's default.
RopeSpec ReadRopeSpec(const ConfigObject& config, int64_t head_dim, int64_t max_positions);

}  // namespace longhaul
