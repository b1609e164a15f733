// NVIDIA's own kernels, which can't share a misreading of PTX with the interpreter.
#include <algorithm>
#include <numeric>

#include "tests/gpusim/tests/cub_kernels.h"
#include "tests/gpusim/tests/fixture.h"

namespace gpusim {
namespace {

class Cub : public DeviceTest {
 protected:
  static std::vector<float> Apply(decltype(CubSum) algorithm, const std::vector<float>& values,
                                  size_t results) {
    const float* in = Upload(values);
    auto* out = Allocate<float>(results);
    size_t bytes = 0;
    EXPECT_EQ(algorithm(nullptr, bytes, in, out, values.size()), cudaSuccess);
    EXPECT_EQ(algorithm(Allocate<char>(bytes), bytes, in, out, values.size()), cudaSuccess);
    return Download(out, results);
  }
};

// CUB has one kernel for what fits a block, and others for more.
constexpr int kCounts[] = {1, 33, 1000, 100003};

TEST_F(Cub, Sums) {
  for (const int count : kCounts) {
    const std::vector<float> values = WholeNumbers(count, 100);
    EXPECT_EQ(Apply(CubSum, values, 1)[0], std::accumulate(values.begin(), values.end(), 0.0F));
  }
}

TEST_F(Cub, Sorts) {
  for (const int count : kCounts) {
    std::vector<float> values = WholeNumbers(count, 1 << 23);
    const std::vector<float> sorted = Apply(CubSort, values, count);
    std::sort(values.begin(), values.end());
    EXPECT_EQ(sorted, values);
  }
}

}  // namespace
}  // namespace gpusim
