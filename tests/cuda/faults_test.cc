// Faults that only the stand-in can inject. On a real GPU these are skipped.
#include <gmock/gmock.h>

#include <limits>

#include "io/system.h"
#include "kernels/cuda/gpu.h"
#include "tests/cuda/on_stand_in.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class CudaFaults : public OnStandIn {
 protected:
  std::vector<float> Logits() {
    const std::unique_ptr<Core> core = Start();
    std::vector<float> logits = TailLogits(*core, ByteTokens(Prose(400)), 8);
    EXPECT_EQ(core->worker.cache().counters().misses > 0, config.cache.device != Capacity{});
    return logits;
  }
};

TEST_F(CudaFaults, WithoutAGpuAutoSaysWhyItTakesTheCpuAndCudaIsAnError) {
  sim_->devices = 0;
  EXPECT_THAT([&] { Start(); }, Fails(ErrorCode::kBadInput, "model.device is \"cuda\"", "no GPU"));
  config.model.device = "auto";
  EXPECT_EQ(Start()->model.setup().device().name(), "cpu");
  EXPECT_THAT(notices, ElementsAre("using the CPU: CUDA finds no GPU"));
  sim_->devices = 1;
  EXPECT_EQ(Start()->model.setup().device().name(), "cuda:0");
}

TEST_F(CudaFaults, AnyOrderOfTheTwoStreamsGivesTheSameLogits) {
  const std::vector<float> resident = Logits();
  config.Set("cache.device", "3 blocks");
  for (sim_->seed = 1; sim_->seed <= 8; ++sim_->seed) {
    config.Set("cache.host", sim_->seed % 2 == 0 ? "auto" : "5 blocks");
    EXPECT_TRUE(Identical(Logits(), resident)) << "seed " << sim_->seed;
  }
}

TEST_F(CudaFaults, AnyOrderOfTheTwoStreamsGivesTheSameBatchOfTrees) {
  config.sampling.temperature = 2;
  config.sampling.max_tokens = 20;
  const auto logprobs = [&] {
    std::vector<float> all;
    for (const Result& result : Engine(config, monitor).GenerateAll({{Prose(200)}, {Prose(210)}})) {
      all.insert(all.end(), result.answer.logprobs.begin(), result.answer.logprobs.end());
    }
    return all;
  };
  const std::vector<float> plain = logprobs();
  config.speculation = {.mode = "draft", .drafts = {config.model.path}};
  SetCaches("3 blocks");
  for (sim_->seed = 1; sim_->seed <= 3; ++sim_->seed) {
    EXPECT_TRUE(Identical(logprobs(), plain)) << "seed " << sim_->seed;
  }
}

TEST_F(CudaFaults, WithoutTheWaitsOfEitherStreamTheLogitsAreWrong) {
  config.Set("cache.device", "3 blocks");
  const std::vector<float> right = Logits();
  for (const int64_t stream : {0, 1}) {
    sim_->drop_waits_of_stream = sim_->streams + stream;
    EXPECT_FALSE(Identical(Logits(), right)) << "stream " << stream;
  }
}

TEST_F(CudaFaults, MemoryThatCannotBePinnedGoesThroughAStageWithOneNotice) {
  const std::vector<float> resident = Logits();
  config.Set("cache.device", "3 blocks");
  for (const char* host : {"auto", "30 blocks"}) {
    config.Set("cache.host", host);
    // The two streams' own, and the pool's first slab.
    sim_->pinned_limit_bytes = (8 << 20) + (100 << 10);
    notices.clear();
    EXPECT_TRUE(Identical(Logits(), resident)) << host;
    EXPECT_THAT(notices, ElementsAre(HasSubstr("no more host memory can be pinned")));
  }
}

TEST_F(CudaFaults, EveryFailedAllocationIsATypedErrorOrASmallerCache) {
  config.sampling.max_tokens = 2;
  config.sampling.repetition_penalty = 1.1;
  // The question takes it just past 16 stripes, so the pool asks for a slab that it can do without.
  const std::string text = Prose(230);
  sim_->allocations = 0;
  const Answer expected = Ask(text, "Who?");
  const int64_t allocations = sim_->allocations;
  int refused = 0;
  int answered = 0;
  for (const int64_t failures : {int64_t{1}, std::numeric_limits<int64_t>::max() / 2}) {
    for (sim_->first_failure = 0; sim_->first_failure < allocations; ++sim_->first_failure) {
      SCOPED_TRACE(sim_->first_failure);
      sim_->allocations = 0;
      sim_->failures = failures;
      notices.clear();
      try {
        EXPECT_TRUE(Identical(Ask(text, "Who?").logprobs, expected.logprobs));
        EXPECT_THAT(notices, Contains(HasSubstr("cuda:0 has no more memory to give")));
        ++answered;
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::kDoesNotFit) << error.what();
        ++refused;
      }
      ASSERT_EQ(sim_->live_bytes + sim_->pinned_bytes, 0);
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_GT(answered, 0);
  sim_->failures = 0;
  EXPECT_TRUE(Identical(Ask(text, "Who?").logprobs, expected.logprobs));
}

TEST_F(CudaFaults, ThePeakStaysInsideThePlanAtAnyLength) {
  config.Set("cache.device", "12 blocks");
  for (const int64_t tokens : {300, 1200, 4800}) {
    const std::unique_ptr<Core> core = Start();
    sim_->peak_bytes = 0;
    const Plan plan = core->admission.Admit(
        {tokens + core->model.policy().QuestionAllowance(tokens), kAnswerTokens});
    AskText(*core, Prose(tokens), "Who?");
    EXPECT_LE(sim_->peak_bytes - kBackendBytes, plan.device_memory_bytes) << tokens;
    EXPECT_GT(sim_->peak_bytes - kBackendBytes, plan.device_memory_bytes * 9 / 10) << tokens;
  }
}

TEST_F(CudaFaults, ASmallGpuTakesNarrowStepsWithTheSameLogitsOrRefusesWithASettingThatFits) {
  const std::vector<float> roomy = Logits();
  std::filesystem::remove_all(config.cache.dir);
  sim_->memory_bytes = 7 << 20;
  const std::unique_ptr<Core> core = Start();
  EXPECT_TRUE(Identical(TailLogits(*core, ByteTokens(Prose(400)), 8), roomy));
  EXPECT_EQ(core->worker.runner().step_rows(), 8);

  sim_->memory_bytes += 8 << 20;
  config.Set("cache.device", "1GiB");
  EXPECT_THAT(
      [&] {
        Start()->admission.Admit({20'000, 0});
      },
      Fails(ErrorCode::kDoesNotFit, " on cuda:0, and ", "weights ", "block cache ",
            "this would fit: --set cache.device=auto"));
  sim_->memory_bytes = sim_->live_bytes + (2 << 20);
  EXPECT_THAT([&] { Start(); }, Fails(ErrorCode::kDoesNotFit, "the model needs", "--device cpu"));
}

// The stand-in would take an hour over 8,192 tokens. Their logits come in the same slices.
TEST_F(CudaFaults, LogprobsOverALargeVocabularyFitTheTightestPlan) {
  Write({.hidden = 16, .vocab = 151'936, .trained_tokens = 192, .tied = true});
  sim_->memory_bytes = 22 << 20;
  const std::unique_ptr<Core> core = Start();
  core->admission.Admit({8192, 1});
  EXPECT_EQ(core->worker.runner().step_rows(), 8);
  const Answer answer = Generate(*core, Prose(10), {}, {SamplingSettings{.max_tokens = 1}, true});
  EXPECT_THAT(answer.prompt_logprobs, ::testing::SizeIs(9));
}

TEST_F(CudaFaults, ADraftThatDoesNotFitBesideItsTargetIsRefusedBeforeLoading) {
  const Answer plain = Ask(Prose(200), "Who?");
  WriteTinyModel({.layers = 12, .intermediate = 2048}, dir / "draft");
  config.speculation = {.mode = "draft", .drafts = {dir / "draft"}};
  sim_->memory_bytes = 12 << 20;
  sim_->peak_bytes = 0;
  EXPECT_THAT([&] { Start(); }, Fails(ErrorCode::kDoesNotFit, "the model and its draft need",
                                      " on cuda:0", ", draft ", "--set speculation.mode=lookup"));
  EXPECT_LE(sim_->peak_bytes, kBackendBytes);
  config.speculation.mode = "lookup";
  EXPECT_TRUE(Identical(Ask(Prose(200), "Who?").logprobs, plain.logprobs));
}

TEST_F(CudaFaults, MemoryThatIsPinnedAheadIsHandedOutOrGivenBack) {
  constexpr int64_t kBytes = 8 << 20;
  const Gpu gpu = OpenGpu(0, [](const std::string&) {});
  Link& link = *gpu.device->link();
  const int64_t before = sim_->pinned_bytes;
  sim_->pins = 0;
  link.host().Expect(2 * kBytes);
  link.host().Expect(kBytes);
  const Buffer slab(link.host(), kBytes, "a test");
  EXPECT_NE(link.Mapped(slab.data() + kBytes - 1), nullptr);
  EXPECT_EQ(sim_->pins, 2);
  EXPECT_EQ(sim_->pinned_bytes, before + kBytes);
  link.host().Expect(kBytes);  // The device ends with this one unused.
}

TEST_F(CudaFaults, AnIntegratedGpuSharesOnePoolWithTheHost) {
  platform.available_memory_bytes = int64_t{1} << 30;
  const auto allowed = [&] {
    const Plan plan = Start()->admission.Admit({100, 1});
    return plan.device_memory_allowed_bytes + plan.memory_allowed_bytes - ResidentBytes();
  };
  EXPECT_GT(allowed(), int64_t{2} << 30);
  sim_->integrated = true;
  EXPECT_NEAR(allowed(), 0.9 * (1 << 30), 32 << 20);
}

}  // namespace
}  // namespace longhaul::testing
