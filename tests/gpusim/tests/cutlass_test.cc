// NVIDIA's own use of mma, ldmatrix and cp.async.
#include "tests/gpusim/tests/cutlass_kernels.h"
#include "tests/gpusim/tests/fixture.h"

namespace gpusim {
namespace {

class Cutlass : public DeviceTest {
 protected:
  void Check(bool bf16) {
    // No size is a whole number of tiles, so the copies that fill with zeros are used too.
    constexpr int kM = 200, kN = 136, kK = 328;
    const std::vector<float> a = WholeNumbers(kM * kK, 50);
    const std::vector<float> b = WholeNumbers(kN * kK, 50);
    std::vector<float> expected(kM * kN);
    for (int i = 0; i < kM; ++i) {
      for (int j = 0; j < kN; ++j) {
        for (int k = 0; k < kK; ++k) {
          expected[i * kN + j] += a[i * kK + k] * b[bf16 ? j * kK + k : k * kN + j];
        }
      }
    }
    auto* c = Allocate<float>(expected.size());
    const auto gemm = bf16 ? CutlassGemmBf16 : CutlassGemmF16;
    ASSERT_TRUE(gemm(Upload(Narrow(a, bf16)), Upload(Narrow(b, bf16)), c, kM, kN, kK));
    EXPECT_EQ(Download(c, expected.size()), expected);
  }
};

TEST_F(Cutlass, MultipliesBf16) { Check(true); }
TEST_F(Cutlass, MultipliesF16WithATransposedLoad) { Check(false); }

}  // namespace
}  // namespace gpusim
