#include "tests/kernels/backends.h"

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/kernel_table.h"
#include "kernels/reference/reference_backend.h"

namespace longhaul::testing {

std::vector<std::string> BackendNames() {
  std::vector<std::string> names = {"avx512_bf16_emulated"};
  for (const cpu::KernelTable* table : cpu::SupportedKernels()) names.emplace_back(table->name);
  return names;
}

std::shared_ptr<Backend> MakeBackend(const std::string& name, int threads) {
  if (name == "reference") return MakeReferenceBackend();
  return MakeCpuBackend(
      name == "avx512_bf16_emulated" ? EmulatedAvx512Kernels() : cpu::PickKernels(name), threads);
}

}  // namespace longhaul::testing
