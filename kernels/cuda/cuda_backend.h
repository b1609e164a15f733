#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "kernels/backend.h"
#include "kernels/cuda/cuda_device.h"

namespace longhaul::cuda {

std::unique_ptr<Backend> MakeCudaBackend(std::shared_ptr<CudaDevice> device,
                                         const cudaDeviceProp& properties);

}  // namespace longhaul::cuda
