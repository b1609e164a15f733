#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <bit>
#include <cstdint>
#include <vector>

#include "tests/gpusim/control.h"

namespace gpusim {

// Gives each test a fresh device, and frees its memory.
class DeviceTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(FindControl(), nullptr) << "put build/gpusim on LD_LIBRARY_PATH";
    saved_ = control();
  }

  void TearDown() override {
    if (FindControl() == nullptr) return;
    control() = saved_;
    EXPECT_EQ(cudaDeviceReset(), cudaSuccess);
    cudaSetDevice(0);
  }

  static Control& control() { return *FindControl(); }

  template <typename T>
  static T* Allocate(size_t count) {
    void* memory = nullptr;
    EXPECT_EQ(cudaMalloc(&memory, count * sizeof(T)), cudaSuccess);
    return static_cast<T*>(memory);
  }

  template <typename T>
  static T* Upload(const std::vector<T>& values) {
    T* memory = Allocate<T>(values.size());
    EXPECT_EQ(cudaMemcpy(memory, values.data(), values.size() * sizeof(T), cudaMemcpyDefault),
              cudaSuccess);
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    return memory;
  }

  template <typename T>
  static std::vector<T> Download(const T* memory, size_t count) {
    std::vector<T> values(count);
    EXPECT_EQ(cudaMemcpy(values.data(), memory, count * sizeof(T), cudaMemcpyDefault), cudaSuccess);
    return values;
  }

  static cudaStream_t NewStream(unsigned flags = cudaStreamNonBlocking) {
    cudaStream_t stream = nullptr;
    EXPECT_EQ(cudaStreamCreateWithFlags(&stream, flags), cudaSuccess);
    return stream;
  }

  static cudaEvent_t Record(cudaStream_t stream) {
    cudaEvent_t event = nullptr;
    EXPECT_EQ(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), cudaSuccess);
    EXPECT_EQ(cudaEventRecord(event, stream), cudaSuccess);
    return event;
  }

  static int* Pinned(int value) {
    void* memory = nullptr;
    EXPECT_EQ(cudaHostAlloc(&memory, sizeof(int), 0), cudaSuccess);
    return &(*static_cast<int*>(memory) = value);
  }

  // From -limit to limit. Sums of small whole numbers are exact in any order.
  std::vector<float> WholeNumbers(size_t count, int limit) {
    std::vector<float> values(count);
    for (float& value : values) {
      state_ = state_ * 6364136223846793005 + 1442695040888963407;
      value = static_cast<int>((state_ >> 33) % (2 * limit + 1)) - limit;
    }
    return values;
  }

  // As 16-bit floats. The values are whole, and small enough to be exact.
  static std::vector<uint16_t> Narrow(const std::vector<float>& values, bool to_bf16) {
    std::vector<uint16_t> narrow;
    for (const float value : values) {
      const auto bits = std::bit_cast<uint32_t>(value);
      const uint32_t f16 = (bits >> 16 & 0x8000) | (((bits & 0x7FFFFFFF) >> 13) - (112 << 10));
      narrow.push_back(to_bf16 || value == 0 ? bits >> 16 : f16);
    }
    return narrow;
  }

 private:
  Control saved_{};
  uint64_t state_ = 1;
};

}  // namespace gpusim
