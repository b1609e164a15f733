#include "tests/kernels/backends.h"

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/kernel_table.h"
#include "tests/kernels/emulated_avx512.h"
#include "tests/support/faulty_device.h"

namespace longhaul::testing {

std::string DeviceUnderTest() { return "cpu"; }

std::shared_ptr<Device> MakeDeviceUnderTest() { return std::make_shared<FaultyDevice>(); }

std::vector<std::string> BackendNames() {
  std::vector<std::string> names;
#if defined(__x86_64__)
  names.emplace_back("avx512_bf16_emulated");
#endif
  for (const cpu::KernelTable* table : cpu::SupportedKernels()) names.emplace_back(table->name);
  return names;
}

std::shared_ptr<Backend> MakeBackend(const std::string& name, int threads) {
#if defined(__x86_64__)
  if (name == "avx512_bf16_emulated") return MakeCpuBackend(EmulatedAvx512Kernels(), threads);
#endif
  return MakeCpuBackend(cpu::PickKernels(name), threads);
}

}  // namespace longhaul::testing
