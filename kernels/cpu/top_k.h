#pragma once

#include <cstdint>
#include <span>

#include "kernels/views.h"

namespace longhaul::cpu {

// Adds the carried votes to `votes`, one per block, and replaces the voter's choices with the
// winners. `keys` is room for one per block.
void Elect(const Selection& selection, int64_t kv_head, std::span<float> votes, uint64_t* keys);

}  // namespace longhaul::cpu
