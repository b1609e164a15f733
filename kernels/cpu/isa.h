#pragma once

#include <string_view>
#include <vector>

namespace longhaul::cpu {

struct KernelTable;

// The kernels that this processor can run. The first is the one that "auto" takes.
std::vector<const KernelTable*> SupportedKernels();

// `isa` is "auto" or a table's name. One that this processor lacks is an error.
const KernelTable& PickKernels(std::string_view isa);

}  // namespace longhaul::cpu
