// One test body runs on every back end. It states its work as a function of a Backend, and compares
// the result with the same function's on the reference.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <deque>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "kernels/backend.h"
#include "kernels/reference/reference_backend.h"
#include "tests/kernels/backends.h"
#include "tests/support/faulty_device.h"

namespace longhaul::testing {

using Floats = std::vector<float>;

inline constexpr double kEpsilon = 0x1p-24;

class KernelTest : public ::testing::TestWithParam<std::string> {
 protected:
  Backend& backend() { return *backend_; }
  Backend& reference() { return *reference_; }

  // Full of NaN, and freed with the test.
  std::byte* Memory(const Backend& on, int64_t bytes) {
    return buffers_.emplace_back(&on == reference_.get() ? host_ : *device_, bytes, "a test")
        .data();
  }

  Floats Normal(int64_t count, float deviation = 1) {
    std::normal_distribution<float> normal(0, deviation);
    Floats values(count);
    for (float& value : values) value = normal(random_);
    return values;
  }

  static HeadShape Shape(int64_t heads, int64_t kv_heads, int64_t dim, int64_t block_tokens = 32) {
    std::vector<double> frequencies(dim / 2);
    for (int64_t i = 0; i < dim / 2; ++i) {
      frequencies[i] = std::pow(1e4, -2 * static_cast<double>(i) / static_cast<double>(dim));
    }
    return {heads,
            kv_heads,
            dim,
            block_tokens,
            1 / std::sqrt(static_cast<float>(dim)),
            Rope(frequencies)};
  }

  // Stores rows of projections from position `first`, a block's start. Gives [KV head][block].
  std::vector<std::vector<BlockRef>> Store(Backend& on, const HeadShape& shape, Floats& rows,
                                           int64_t first = 0, const HeadNorms& norms = {}) {
    std::vector<std::vector<BlockRef>> blocks(shape.kv_heads);
    std::deque<std::vector<std::byte*>> stripes;
    std::vector<KvTarget> targets;
    for (int64_t row = 0; row < std::ssize(rows) / shape.row_floats(); ++row) {
      if (row % shape.block_tokens == 0) {
        stripes.emplace_back();
        for (std::vector<BlockRef>& list : blocks) {
          list.push_back(
              {stripes.back().emplace_back(Memory(on, shape.block_bytes())), first + row});
        }
      }
      targets.push_back({first + row, stripes.back()});
    }
    on.AppendKv(shape, norms, rows.data(), targets);
    return blocks;
  }

 private:
  FaultyDevice host_;
  std::shared_ptr<Device> device_ = MakeDeviceUnderTest();
  std::vector<Buffer> buffers_;
  std::mt19937 random_{1};
  std::shared_ptr<Backend> backend_ = MakeBackend(GetParam());
  std::shared_ptr<Backend> reference_ = MakeReferenceBackend();
};

inline ::testing::AssertionResult Near(std::span<const float> actual,
                                       std::span<const float> expected, double tolerance) {
  if (actual.size() != expected.size()) return ::testing::AssertionFailure() << "sizes differ";
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= tolerance) continue;
    return ::testing::AssertionFailure() << "element " << i << " is " << actual[i]
                                         << ", not within " << tolerance << " of " << expected[i];
  }
  return ::testing::AssertionSuccess();
}

}  // namespace longhaul::testing

#define LONGHAUL_ON_EVERY_BACKEND(suite)                                 \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::ValuesIn(BackendNames()), \
                           [](const auto& test) { return test.param; })
