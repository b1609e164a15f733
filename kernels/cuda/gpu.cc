#include "kernels/cuda/gpu.h"

#include "io/system.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/handles.h"

namespace longhaul {
namespace {

[[noreturn]] void Refuse(const std::string& reason) { throw Error(ErrorCode::kBadInput, reason); }

int CountGpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) return count;
  cudaGetLastError();
  if (status == cudaErrorNoDevice) return 0;
  int driver = 0;
  cuda::Check(cudaDriverGetVersion(&driver), "asking for the driver's version");
  if (driver == 0) Refuse("no NVIDIA driver is installed");
  if (status == cudaErrorInsufficientDriver) {
    Refuse(fmt::format("the NVIDIA driver is for CUDA {}.{}, and this build needs {}; update it",
                       driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000));
  }
  Refuse(fmt::format("CUDA can't start: {}", cudaGetErrorString(status)));
}

cudaDeviceProp RequireUsable(int ordinal, int count) {
  if (ordinal >= count) Refuse(fmt::format("the last GPU is cuda:{}", count - 1));
  cudaDeviceProp properties = {};
  cuda::Check(cudaGetDeviceProperties(&properties, ordinal), "asking about the GPU");
  if (properties.major < 8) {
    Refuse(fmt::format("{} has compute capability {}.{}, and 8.0 is needed", properties.name,
                       properties.major, properties.minor));
  }
  return properties;
}

}  // namespace

std::vector<Gpu> OpenGpus(std::span<const int> ordinals, const NoticeFn& notice) {
  const int count = CountGpus();
  if (count == 0) Refuse("CUDA finds no GPU");
  const auto host = std::make_shared<cuda::PinnedHost>(ordinals.front(), notice);
  std::vector<Gpu> gpus;
  for (const int ordinal : ordinals) {
    const cudaDeviceProp properties = RequireUsable(ordinal, count);
    cuda::Check(cudaSetDevice(ordinal), "starting the GPU");
    const auto device = std::make_shared<cuda::CudaDevice>(ordinal, properties, host);
    gpus.push_back({device, cuda::MakeCudaBackend(device, properties)});
  }
  return gpus;
}

bool ExpectsGpu() {
  int driver = 0;
  return cudaDriverGetVersion(&driver) != cudaSuccess || driver != 0 || HasNvidiaCard();
}

}  // namespace longhaul
