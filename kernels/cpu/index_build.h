// Builds the index from stored blocks, whose keys are turned back to position 0 first. So the index
// is a function of the KV alone, and can be built, or built again, at any time after it.
#pragma once

#include <cstdint>

#include "kernels/cpu/kernel_table.h"
#include "kernels/views.h"

namespace longhaul::cpu {

void FitIndex(const KernelTable& kernels, const HeadShape& shape, const BlockRef& block,
              int64_t blocks_before, float* statistics);

void AddToIndex(const KernelTable& kernels, const HeadShape& shape, const IndexEntry& entry);

}  // namespace longhaul::cpu
