#pragma once

#include "tests/gpusim/ptx/kernel.h"

namespace gpusim {

// Replaces the numbers of the kernel's `registers` by rows. nvcc names thousands, most of them
// briefly, so those that live within one basic block share rows and stay in the processor's cache.
void AssignRows(Kernel& kernel, uint32_t registers);

}  // namespace gpusim
