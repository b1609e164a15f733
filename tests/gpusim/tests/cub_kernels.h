// CUB's device-wide algorithms over device memory, on the default stream. As in CUB, a call with
// null `scratch` only sets `scratch_bytes`.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace gpusim {

cudaError_t CubSum(void* scratch, size_t& scratch_bytes, const float* in, float* out, int count);
cudaError_t CubSort(void* scratch, size_t& scratch_bytes, const float* in, float* out, int count);

}  // namespace gpusim
