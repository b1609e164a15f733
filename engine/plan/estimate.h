#pragma once

#include <cstdint>

#include "engine/model/setup.h"
#include "engine/model/weight_layout.h"
#include "longhaul/plan.h"

namespace longhaul {

// The weights that a token is multiplied by in the layers, which leaves out the vocabulary's.
int64_t LayerParameters(const ModelSpec& spec);

// Fills in a plan's times, by running the back end for a moment on made-up data.
void EstimateTimes(const Setup& setup, const WeightSizes& weights, Plan& plan);

}  // namespace longhaul
