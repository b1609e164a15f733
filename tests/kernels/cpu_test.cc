#include <gtest/gtest.h>

#include <chrono>
#include <cmath>
#include <thread>
#include <vector>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/kernel_table.h"
#include "kernels/cpu/thread_pool.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceWhetherWorkersSpinOrSleep) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int loop = 0; loop < 2000; ++loop) {
      if (loop % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      std::vector<int> runs(loop % 9);
      pool.ForEach(std::ssize(runs), [&](int64_t i) { ++runs[i]; });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    }
  }
}

TEST(Isa, AutoIsTheFastestAndANameOverridesIt) {
  EXPECT_EQ(&cpu::PickKernels("auto"), cpu::SupportedKernels().front());
  EXPECT_EQ(cpu::PickKernels("portable").name, "portable");
  EXPECT_THAT([] { cpu::PickKernels("vax"); }, Fails(ErrorCode::kBadInput, "vax", "portable"));
}

TEST(Halves, EveryValueSurvivesARoundTripAndTiesGoToEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const float value = F16ToFloat(bits);
    const float middle = (value + F16ToFloat(bits + 1)) / 2;
    const float exact = std::ldexp(static_cast<float>(bits < 1024 ? bits : 1024 + bits % 1024),
                                   std::max(1, bits / 1024) - 25);
    ASSERT_EQ(value, exact);
    ASSERT_EQ(FloatToF16(-value), bits | 0x8000);
    ASSERT_EQ(FloatToF16(middle), bits + bits % 2);
    ASSERT_EQ(FloatToF16(std::nextafter(middle, INFINITY)), bits + 1);
  }
  EXPECT_EQ(F16ToFloat(FloatToF16(65520)), INFINITY);
  EXPECT_TRUE(std::isnan(F16ToFloat(FloatToF16(NAN))));
  EXPECT_TRUE(std::isnan(Bf16ToFloat(FloatToBf16(NAN))));
  EXPECT_EQ(Bf16ToFloat(FloatToBf16(1 + 0x1p-8F)), 1);
  EXPECT_EQ(Bf16ToFloat(FloatToBf16(1 + 0x3p-8F)), 1 + 0x1p-6F);
}

}  // namespace
}  // namespace longhaul::testing
