#pragma once

#include <vector>

#include "engine/model/platform.h"

namespace longhaul {

// Runs a small random model: reading, then retrieving, in a batch and token by token. Gives the
// logits of the tokens that retrieve. With `tight`, every cache has room for two blocks, so the KV
// comes back from the disk. Takes the disk's settings from `config`.
std::vector<float> SelfCheckLogits(const Config& config, Platform platform, const Monitor& monitor,
                                   bool tight);

// The root of the mean squared difference, as a share of the spread of `expected`. NaN if any is.
double RelativeError(const std::vector<float>& actual, const std::vector<float>& expected);

}  // namespace longhaul
