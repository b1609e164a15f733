#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>

#include "tests/gpusim/tests/cub_kernels.h"

namespace gpusim {

cudaError_t CubSum(void* scratch, size_t& scratch_bytes, const float* in, float* out, int count) {
  return cub::DeviceReduce::Sum(scratch, scratch_bytes, in, out, count);
}

cudaError_t CubSort(void* scratch, size_t& scratch_bytes, const float* in, float* out, int count) {
  return cub::DeviceRadixSort::SortKeys(scratch, scratch_bytes, in, out, count);
}

}  // namespace gpusim
