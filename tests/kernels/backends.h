#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/isa.h"

namespace longhaul::testing {

const cpu::KernelTable& EmulatedAvx512Kernels();

// Every back end that can run here, but for the reference.
std::vector<std::string> BackendNames();

// One of those, or "reference".
std::shared_ptr<Backend> MakeBackend(const std::string& name, int threads = 2);

// Whether its products with bf16 weights round their input to bf16.
inline bool RoundsToBf16(const std::string& name) { return name.starts_with("avx512_bf16"); }

}  // namespace longhaul::testing
