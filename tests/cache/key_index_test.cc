#include "cache/key_index.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "kernels/cpu/cpu_backend.h"
#include "tests/support/faulty_device.h"

namespace longhaul::testing {
namespace {

TEST(KeyIndex, ALongIndexHasFewSlabsAndLittleToSpareAndAForkTakesNoneOfIt) {
  FaultyDevice device;
  const std::unique_ptr<Backend> backend = MakeCpuBackend(cpu::PickKernels("auto"), 1);
  const HeadShape shape = {.heads = 1, .kv_heads = 1, .head_dim = 64, .block_tokens = 32};
  const Partition partition = {.device = &device, .backend = backend.get(), .end_lane = 1};
  const IndexLayout layout({&partition, 1}, shape, {&shape}, {true}, 1);
  const auto page = [&](int64_t mark) {
    return std::vector<std::byte>(layout.page_bytes, static_cast<std::byte>(mark));
  };
  constexpr int64_t kPages = 200;
  KeyIndex index;
  index.RestoreStatistics(layout, page(0).data());
  for (int64_t i = 0; i < kPages; ++i) {
    index.RestorePage(page(i).data());
    index.Fork(index.blocks()).RestorePage(page(255).data());
    ASSERT_LE(device.live_bytes - layout.statistics_bytes(),
              (i + 1 + i / IndexPages::kPagesPerSpare) * layout.page_bytes);
  }
  EXPECT_LT(device.allocations - kPages, kPages / 2);

  KeyIndex fork = index.Fork(index.blocks());
  fork.RestorePage(page(kPages).data());
  index.RestorePage(page(255).data());
  index = {};
  for (int64_t i = 0; i <= kPages; ++i) {
    EXPECT_TRUE(std::ranges::equal(std::span(fork.part(0).pages()[i], layout.page_bytes), page(i)))
        << i;
  }
}

}  // namespace
}  // namespace longhaul::testing
