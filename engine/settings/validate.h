#pragma once

#include "longhaul/config.h"

namespace longhaul {

// Config::Validate for the sampling settings of one call.
void ValidateSampling(const SamplingSettings& sampling);

}  // namespace longhaul
