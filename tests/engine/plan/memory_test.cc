// No crash for lack of memory.
#include <gmock/gmock.h>

#include <limits>

#include "tests/engine/rig.h"
#include "tests/support/errors.h"
#include "tests/support/faulty_device.h"

namespace longhaul::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

class Memory : public Rig {
 protected:
  Memory() { platform.device = device_; }

  // The plan, less what never comes from the device.
  static int64_t DeviceBytes(const Plan& plan) {
    int64_t bytes = 0;
    for (const Plan::Item& item : plan.memory) {
      if (item.name != "program" && item.name != "text" && item.name != "search")
        bytes += item.bytes;
    }
    return bytes;
  }

  // The message with which `text` is refused.
  std::string Refusal(const std::string& text) {
    try {
      Ask(text);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::kDoesNotFit);
      return error.what();
    }
    return "not refused";
  }

  std::shared_ptr<FaultyDevice> device_ = std::make_shared<FaultyDevice>();
};

class FailedAllocation : public Memory, public ::testing::WithParamInterface<int64_t> {};

TEST_P(FailedAllocation, IsATypedErrorOrASmallerCacheAndLeaksNothing) {
  const std::string text = Prose(300);
  config.speculation = {.mode = "draft", .drafts = {config.model.path}};
  const Answer expected = Ask(text);
  const int64_t allocations = device_->allocations;
  int refused = 0;
  int answered = 0;
  for (int64_t n = 0; n < allocations; ++n) {
    SCOPED_TRACE(n);
    std::filesystem::remove_all(config.cache.dir);
    device_->allocations = 0;
    device_->first_failure = n;
    device_->failures = GetParam();
    notices.clear();
    {
      const std::unique_ptr<Core> core = Start();
      const auto ask = [&] { return AskText(*core, text, "Who found the kettle?"); };
      try {
        EXPECT_TRUE(Identical(ask().logprobs, expected.logprobs));
        EXPECT_THAT(notices, Contains(HasSubstr("the block cache stays at")));
        ++answered;
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::kDoesNotFit) << error.what();
        ++refused;
        device_->failures = 0;
        EXPECT_TRUE(Identical(ask().logprobs, expected.logprobs)) << "the second time";
      }
    }
    ASSERT_EQ(device_->live_bytes, 0);
  }
  EXPECT_GT(refused, 0);
  if (GetParam() == 1) {
    EXPECT_GT(answered, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(, FailedAllocation,
                         ::testing::Values(1, std::numeric_limits<int64_t>::max()),
                         [](const auto& test) { return test.param == 1 ? "Once" : "FromThenOn"; });

TEST_F(Memory, ThePeakStaysInsideThePlanAtAnyLength) {
  config.Set("cache.host", "12 blocks");
  std::vector<int64_t> peaks;
  for (const int64_t tokens : {400, 1600, 6400}) {
    const int64_t planned = DeviceBytes(PlanForTokens(config, tokens));
    device_->peak_bytes = 0;
    Ask(Prose(tokens));
    EXPECT_LE(device_->peak_bytes, planned) << tokens << " tokens";
    peaks.push_back(device_->peak_bytes);
  }
  // Only the index grows.
  EXPECT_LT(peaks.back() - peaks.front(), PlanForTokens(config, 6000).kv_bytes / 10);
}

TEST_F(Memory, NarrowStepsAndAnyThreadsGiveTheSameLogits) {
  const std::vector<int32_t> tokens = ByteTokens(Prose(700));
  const std::vector<float> usual = TailLogits(*Start(), tokens);
  for (const int threads : {1, 3}) {
    std::filesystem::remove_all(config.cache.dir);  // So that the copy heads are found again too.
    config.model.threads = threads;
    if (threads == 3) platform.available_memory_bytes = 1340 << 10;
    const std::unique_ptr<Core> core = Start();
    EXPECT_TRUE(Identical(TailLogits(*core, tokens), usual)) << threads << " threads";
    EXPECT_EQ(core->worker.runner().step_rows(), threads == 3 ? 8 : 256);
  }
}

TEST_F(Memory, WeightsThatCannotFitAreRefusedBeforeAnyAllocation) {
  platform.available_memory_bytes = 100 << 10;
  EXPECT_THAT([&] { Start(); }, Fails(ErrorCode::kDoesNotFit, "the model needs", "weights ",
                                      "scratch ", "use a smaller model"));
  EXPECT_EQ(device_->allocations, 0);
}

TEST_F(Memory, ARefusalNamesASettingThatFits) {
  const std::string text = Prose(4000);
  platform.available_memory_bytes = 3 << 20;
  config.Set("cache.host", "1GiB");
  EXPECT_THAT(Refusal(text), HasSubstr("this would fit: --set cache.host=auto"));
  config.Set("cache.host", "auto");
  config.Set("cache.disk", "0");
  EXPECT_THAT(Refusal(text), HasSubstr("this would fit: --set cache.disk=auto"));
  EXPECT_EQ(device_->allocations, 0);
  config.Set("cache.disk", "auto");
  EXPECT_GT(Ask(text).stats.disk.peak_bytes, 0);
  EXPECT_LT(device_->peak_bytes, *platform.available_memory_bytes);
}

TEST_F(Memory, ADraftShrinksTheCacheOrIsRefusedBeforeLoading) {
  const std::string text = Prose(4000);
  const Answer plain = Ask(text);
  WriteTinyModel({.layers = 8, .intermediate = 1024}, dir / "draft");
  config.speculation = {.mode = "draft", .drafts = {dir / "draft"}};
  device_->allocations = device_->peak_bytes = 0;
  platform.available_memory_bytes = 4 << 20;
  EXPECT_THAT(Refusal(text),
              ::testing::AllOf(HasSubstr("the model and its draft need"), HasSubstr(", draft "),
                               HasSubstr("fit: --set speculation.mode=lookup")));
  EXPECT_EQ(device_->allocations, 0);
  config.speculation.mode = "lookup";
  EXPECT_TRUE(Identical(Ask(text).logprobs, plain.logprobs));

  config.speculation.mode = "draft";
  platform.available_memory_bytes = 7 << 20;
  const Answer drafted = Ask(text);
  EXPECT_TRUE(Identical(drafted.logprobs, plain.logprobs));
  EXPECT_GT(drafted.stats.drafted, 0);
  EXPECT_GT(drafted.stats.disk.peak_bytes, 0);
  EXPECT_LT(device_->peak_bytes, *platform.available_memory_bytes);
}

TEST_F(Memory, ALargeBatchWithADraftStaysInsideTheMemoryThatThereIs) {
  config.speculation = {.mode = "draft", .drafts = {config.model.path}};
  config.batch.size = 40;
  platform.available_memory_bytes = 3 << 20;
  std::vector<Request> requests(40);
  for (int i = 0; i < 40; ++i) requests[i].text = Prose(100 + 7 * i, i);
  const std::unique_ptr<Core> core = Start();
  for (const Result& result : longhaul::GenerateAll(*core, requests)) {
    EXPECT_EQ(result.answer.tokens.size(), kAnswerTokens);
  }
  EXPECT_LT(device_->peak_bytes, *platform.available_memory_bytes * 9 / 10);
}

TEST_F(Memory, ARequestThatCannotFitLeavesTheEngineUsable) {
  platform.available_memory_bytes = 8 << 20;
  config.Set("cache.disk", "0");
  const std::unique_ptr<Core> core = Start();
  const PinnedText context = ReadText(*core, Document::FromText(Prose(300), "text"));
  const Answer before = longhaul::Ask(*core, context, "Who?", {}, {});
  SamplingSettings endless = config.sampling;
  endless.max_tokens = 1'000'000;
  EXPECT_THAT([&] { longhaul::Ask(*core, context, "Who?", {}, {.sampling = endless}); },
              Fails(ErrorCode::kDoesNotFit, "this would fit: --set sampling.max_tokens="));
  EXPECT_TRUE(Identical(longhaul::Ask(*core, context, "Who?", {}, {}).logprobs, before.logprobs));
}

TEST_F(Memory, TokenisingIsInThePlanAndIsRefusedBeforeItStarts) {
  const std::string text(8 << 20, ' ');
  platform.available_memory_bytes = 64 << 20;
  EXPECT_THAT(Refusal(text), HasSubstr("text 128"));
}

TEST_F(Memory, ARefusalOffersQ8KvWhereThatFits) {
  Write({.head_dim = 64, .trained_tokens = 192});
  config.attention.block_tokens = 32;
  config.cache.persist = true;
  config.cache.disk = {Capacity::Unit::kBytes, PlanForTokens(config, 3000).disk_bytes * 3 / 4};
  EXPECT_THAT(Refusal(Prose(3000)), HasSubstr("--set cache.kv=q8"));
  config.cache.kv = "q8";
  EXPECT_EQ(Refusal(Prose(3000)), "not refused");
}

}  // namespace
}  // namespace longhaul::testing
