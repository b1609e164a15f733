#include <gmock/gmock.h>

#include "tests/engine/rig.h"
#include "tests/support/faulty_device.h"

namespace longhaul::testing {
namespace {

using LargeVocabulary = Rig;

// All at once, these logits would take 5 GB.
TEST_F(LargeVocabulary, LogprobsOf8192TokensFitTheTightestPlan) {
  Write({.hidden = 16, .vocab = 151'936, .trained_tokens = 192, .tied = true});
  const auto device = std::make_shared<FaultyDevice>();
  platform.device = device;
  platform.available_memory_bytes = 12 << 20;
  config.Set("cache.host", "1 block");
  const std::unique_ptr<Core> core = Start();
  const Answer answer = Generate(*core, Prose(8192), {}, {.prompt_logprobs = true});
  EXPECT_EQ(core->worker.runner().step_rows(), 8);
  EXPECT_THAT(answer.prompt_logprobs, ::testing::SizeIs(8191));
  EXPECT_THAT(answer.prompt_logprobs, ::testing::Each(::testing::Lt(0)));
  EXPECT_LT(device->peak_bytes, *platform.available_memory_bytes);
}

}  // namespace
}  // namespace longhaul::testing
