// CMakeLists.txt sets the environment.
#include "tests/gpusim/tests/fixture.h"

namespace gpusim {
namespace {

using Settings = DeviceTest;

TEST_F(Settings, ComeFromTheEnvironment) {
  EXPECT_EQ(control().seed, 7);
  EXPECT_EQ(cudaSetDevice(3), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaSetDevice(2), cudaSuccess);
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, 1 << 20), cudaSuccess);
  EXPECT_EQ(cudaMalloc(&memory, 1), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaMalloc(&memory, 2 << 20), cudaSuccess);
  EXPECT_EQ(cudaMalloc(&memory, 1), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaHostAlloc(&memory, 4096, 0), cudaSuccess);
  EXPECT_EQ(cudaHostAlloc(&memory, 1, 0), cudaErrorMemoryAllocation);
}

}  // namespace
}  // namespace gpusim
