// What a test program holds to the shared suites. Those on the CPU link cpu_backends.cc, and the
// one on CUDA links tests/cuda/cuda_backends.cc.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/backend.h"
#include "kernels/device.h"

namespace longhaul::testing {

// As model.device has it.
std::string DeviceUnderTest();

// Every back end that can run on it, but for the reference.
std::vector<std::string> BackendNames();

// One of those. It takes floats in main memory, and has finished with them when a call returns.
std::shared_ptr<Backend> MakeBackend(const std::string& name, int threads = 2);

// For what those back ends lay out in their own way.
std::shared_ptr<Device> MakeDeviceUnderTest();

// The type that a product rounds its inputs to.
inline DType InputType(const std::string& backend, DType weights) {
  const bool rounds =
      backend == "cuda" ||
      ((backend.starts_with("avx512_bf16") || backend == "amx") && weights == DType::kBf16);
  return rounds ? weights : DType::kF32;
}

// The relative error with which attention takes its queries and its weights.
inline double AttentionRounding(const std::string& backend) {
  return backend == "cuda" ? 0x1p-11 : 0;
}

}  // namespace longhaul::testing
