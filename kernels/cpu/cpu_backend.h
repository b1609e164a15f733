#pragma once

#include <memory>

#include "kernels/backend.h"
#include "kernels/cpu/isa.h"

namespace longhaul {

// Works on the host device's memory. Its operations return when they are done.
std::unique_ptr<Backend> MakeCpuBackend(const cpu::KernelTable& kernels, int threads);

}  // namespace longhaul
