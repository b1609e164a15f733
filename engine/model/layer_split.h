// Which GPU runs which layers.
#pragma once

#include <vector>

#include "cache/partition.h"

namespace longhaul {

struct Setup;

// One for each of the platform's devices, in their order. It reads every part of `setup` but its
// partitions. Throws kBadInput if the model has too few places where it can be cut.
std::vector<Partition> SplitLayers(const Setup& setup);

}  // namespace longhaul
