// What the sampling settings that are "auto" come to.
#pragma once

#include "longhaul/config.h"

namespace longhaul {

class ModelFiles;

// Always the likeliest token. Nothing in it is automatic.
SamplingSettings Greedy();

// That, with the values of generation_config.json if the model has one. Throws kBadInput.
SamplingSettings LoadModelSampling(ModelFiles& files);

// `settings`, with the value from `defaults` for each member that is automatic.
SamplingSettings Resolve(SamplingSettings settings, const SamplingSettings& defaults);

}  // namespace longhaul
