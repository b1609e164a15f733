#include "tests/kernels/backends.h"

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/kernel_table.h"
#include "tests/kernels/emulated_avx512.h"
#include "tests/support/faulty_device.h"

namespace longhaul::testing {

std::string DeviceUnderTest() { return "cpu"; }

std::shared_ptr<Device> MakeDeviceUnderTest() { return std::make_shared<FaultyDevice>(); }

std::vector<std::string> BackendNames() {
  std::vector<std::string> names = {"avx512_bf16_emulated"};
  for (const cpu::KernelTable* table : cpu::SupportedKernels()) names.emplace_back(table->name);
  return names;
}

std::shared_ptr<Backend> MakeBackend(const std::string& name, int threads) {
  return MakeCpuBackend(
      name == "avx512_bf16_emulated" ? EmulatedAvx512Kernels() : cpu::PickKernels(name), threads);
}

}  // namespace longhaul::testing
