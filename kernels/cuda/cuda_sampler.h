#pragma once

#include <memory>

#include "kernels/backend.h"
#include "kernels/cuda/cuda_device.h"

namespace longhaul::cuda {

// `result` is room on the device for a Sampled. It and the device outlive the sampler.
std::unique_ptr<DeviceSampler> MakeCudaSampler(CudaDevice& device, const SamplingRule& rule,
                                               std::byte* result);

}  // namespace longhaul::cuda
