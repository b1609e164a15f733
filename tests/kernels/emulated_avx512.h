#pragma once

#include "kernels/cpu/kernel_table.h"

namespace longhaul::testing {

const cpu::KernelTable& EmulatedAvx512Kernels();

}  // namespace longhaul::testing
