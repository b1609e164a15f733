// What a token attends to, held against exact attention.
#include <gmock/gmock.h>

#include <algorithm>
#include <fstream>

#include "kernels/reference/reference_backend.h"
#include "tests/engine/rig.h"
#include "tests/kernels/backends.h"

namespace longhaul::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

// Keys that are rounded to f16 at other positions move a tiny model's logits by less than this.
constexpr float kRounding = 0.03F;
// Attending to the wrong blocks moves them by more than this.
constexpr float kWrong = 0.5F;

class Retrieval : public Rig {
 protected:
  std::vector<float> AllLogits(std::span<const int32_t> tokens, AttentionMode mode) {
    const std::unique_ptr<Core> core = Start();
    core->admission.Admit({std::ssize(tokens), 0});
    Sequence seq = core->worker.NewSequence();
    std::vector<float> logits;
    FeedForLogits(*core, seq, tokens, mode, logits);
    choices_ = seq.choices;
    return logits;
  }

  std::vector<float> LastLogits(std::span<const int32_t> tokens, AttentionMode mode) {
    const std::vector<float> all = AllLogits(tokens, mode);
    return {all.end() - TinyModel{}.vocab, all.end()};
  }

  int Calibrations() {
    int count = 0;
    monitor.on_progress = [&count](const Progress& progress) {
      count += progress.stage == Progress::Stage::kCalibrate && progress.done == 0 ? 1 : 0;
    };
    logprobs_ = Ask(Prose(400)).logprobs;
    monitor.on_progress = {};
    return count;
  }

  const std::vector<int32_t> tokens_ = ByteTokens(Prose(500));
  std::vector<Choice> choices_;
  std::vector<float> logprobs_;
};

TEST_F(Retrieval, EqualsExactAttentionWhenTopKCoversTheText) {
  Write({.trained_tokens = 640, .type = DType::kF32});
  config.attention.exact_tokens = 0;
  config.attention.top_k = 32;
  const std::vector<float> retrieved = AllLogits(tokens_, AttentionMode::kRetrieve);
  config.attention.top_k = 8;
  const std::vector<float> partial = AllLogits(tokens_, AttentionMode::kRetrieve);
  config.attention.exact_tokens = AttentionSettings::kAll;
  const std::vector<float> exact = AllLogits(tokens_, AttentionMode::kRetrieve);
  EXPECT_LT(LargestDifference(retrieved, exact), 1e-4F);
  EXPECT_GT(LargestDifference(partial, exact), kWrong);
}

TEST_F(Retrieval, IsExactUpToExactTokensAndNoFurther) {
  const int64_t floats = config.attention.exact_tokens * TinyModel{}.vocab;
  const std::vector<float> windowed = AllLogits(tokens_, AttentionMode::kWindow);
  config.attention.exact_tokens = AttentionSettings::kAll;
  const std::vector<float> exact = AllLogits(tokens_, AttentionMode::kWindow);
  EXPECT_TRUE(Identical(std::span(windowed).first(floats), std::span(exact).first(floats)));
  EXPECT_NE(windowed[floats], exact[floats]);
}

// With one layer, a token's key and value depend on nothing before it. So the sink, the selected
// blocks and the window, joined into one short text, must give the same logits.
TEST_F(Retrieval, SeesSinkBlocksAndWindowAsOneConsecutiveText) {
  Write({.layers = 1, .kv_heads = 1, .trained_tokens = 192, .type = DType::kF32});
  const auto window = tokens_.begin() + RoundDown(499 - 64, kBlockTokens);
  const std::vector<float> windowed = LastLogits(tokens_, AttentionMode::kWindow);
  const std::vector<float> retrieved = LastLogits(tokens_, AttentionMode::kRetrieve);
  ASSERT_THAT(choices_, SizeIs(kTopK));

  std::vector<int32_t> near(tokens_.begin(), tokens_.begin() + kBlockTokens);
  std::vector<int32_t> joined = near;
  for (const Choice& choice : choices_) {
    const auto block = tokens_.begin() + (1 + choice.block) * kBlockTokens;
    joined.insert(joined.end(), block, block + kBlockTokens);
  }
  near.insert(near.end(), window, tokens_.end());
  joined.insert(joined.end(), window, tokens_.end());
  config.attention.exact_tokens = AttentionSettings::kAll;
  EXPECT_LT(LargestDifference(windowed, LastLogits(near, AttentionMode::kExact)), kRounding);
  EXPECT_LT(LargestDifference(retrieved, LastLogits(joined, AttentionMode::kExact)), kRounding);
  EXPECT_GT(LargestDifference(retrieved, windowed), kWrong);
}

// With one layer, a lane's blocks reach the logits through that lane alone.
TEST_F(Retrieval, OnlyCopyHeadsAttendToFarBlocksUnlessAllAreAskedTo) {
  Write({.layers = 1, .trained_tokens = 192});
  config.attention.copy_heads = 0.5;
  config.attention.far_heads = AttentionSettings().far_heads;
  const std::vector<float> copy = LastLogits(tokens_, AttentionMode::kRetrieve);
  EXPECT_GT(LargestDifference(copy, LastLogits(tokens_, AttentionMode::kWindow)), kWrong);
  config.attention.far_heads = "all";
  EXPECT_GT(LargestDifference(copy, LastLogits(tokens_, AttentionMode::kRetrieve)), kWrong);
}

TEST_F(Retrieval, AnAnswerAttendsToFarBlocksOnlyIfNoPassageMatchesWell) {
  config.attention.retrieve = AttentionSettings().retrieve;
  config.attention.copy_heads = 0;  // A made-up model's votes mean nothing.
  const std::string text = Prose(300) + ".\n\nThe zither is here.\n\n" + Prose(400, 2);
  const Answer matched = Ask(text, "Where is the zither?");
  const Answer unmatched = Ask(text, "Who won the cup?");
  config.attention.top_k = 0;
  EXPECT_TRUE(Identical(Ask(text, "Where is the zither?").logprobs, matched.logprobs));
  EXPECT_FALSE(Identical(Ask(text, "Who won the cup?").logprobs, unmatched.logprobs));
}

TEST_F(Retrieval, EveryBackEndAgreesWithTheReferenceFromEndToEnd) {
  Write({.family = "qwen3", .trained_tokens = 320, .type = DType::kF16});
  config.attention.top_k = 12;  // All of them, since a near-tie could go either way.
  config.attention.copy_heads = 1;
  const auto tokens = std::span(tokens_).first(250);
  platform.backend = MakeReferenceBackend();
  const std::vector<float> expected = TailLogits(*Start(), tokens, 6);
  for (const std::string& name : BackendNames()) {
    platform.backend = name == DeviceUnderTest() ? nullptr : MakeBackend(name);
    EXPECT_LT(LargestDifference(TailLogits(*Start(), tokens, 6), expected), kRounding) << name;
  }
}

TEST_F(Retrieval, CopyHeadsAreFoundOncePerModel) {
  config.cache.persist = true;
  EXPECT_EQ(Calibrations(), 1);
  const std::vector<float> first = logprobs_;
  EXPECT_EQ(Calibrations(), 0);
  EXPECT_TRUE(Identical(logprobs_, first));

  ASSERT_THAT(FilesIn("heads"), SizeIs(1));
  std::fstream(FilesIn("heads").front(), std::ios::in | std::ios::out) << "junk";
  EXPECT_EQ(Calibrations(), 1);
  EXPECT_TRUE(Identical(logprobs_, first));

  Write({.trained_tokens = 192, .seed = 2});
  EXPECT_EQ(Calibrations(), 1);
  EXPECT_THAT(notices, IsEmpty());
}

TEST_F(Retrieval, AnUnusableCacheFolderCostsOnlyANotice) {
  config.cache.persist = true;
  config.cache.dir = dir.Write("file", "") / "cache";
  EXPECT_THAT(Ask(Prose(400)).tokens, SizeIs(kAnswerTokens));
  EXPECT_THAT(notices, ElementsAre(HasSubstr("what is read won't be kept")));
}

TEST_F(Retrieval, SizesShrinkToTheTrainedLengthWithANotice) {
  config.attention = {};
  Write({.trained_tokens = 512});
  const AttentionPolicy policy = Start()->model.setup().policy;
  EXPECT_EQ(policy.exact_tokens, 512);
  EXPECT_EQ(policy.retention.sink_stripes + policy.top_k + policy.retention.window_stripes + 1,
            512 / policy.block_tokens);
  Ask(Prose(200));
  EXPECT_THAT(notices, IsEmpty());
  Ask(Prose(700));
  EXPECT_THAT(notices, ElementsAre(HasSubstr("attention.window_tokens is 224 instead of 1024"),
                                   HasSubstr("attention.top_k is 6 instead of 16"),
                                   HasSubstr("attention.reread_tokens is 168 instead of 768")));
}

TEST_F(Retrieval, EveryExtremeSettingAnswersAlikeFromMemoryAndDisk) {
  const Config usual = config;
  for (const auto& [key, value] :
       std::vector<std::pair<std::string, std::string>>{{"exact_tokens", "0"},
                                                        {"sink_tokens", "0"},
                                                        {"window_tokens", "16"},
                                                        {"top_k", "0"},
                                                        {"top_k", "1"},
                                                        {"block_tokens", "64"},
                                                        {"reread_tokens", "0"},
                                                        {"copy_heads", "0"},
                                                        {"copy_heads", "1"},
                                                        {"far_heads", "copy"},
                                                        {"retrieve", "unmatched"},
                                                        {"carry", "0"}}) {
    SCOPED_TRACE(::testing::Message() << key << " = " << value);
    config = usual;
    config.attention.reread_tokens = 16;
    config.Set("attention." + key, value);
    const Answer resident = Ask(Prose(400));
    SetCaches("1 block");
    EXPECT_TRUE(Identical(Ask(Prose(400)).logprobs, resident.logprobs));
  }
}

TEST_F(Retrieval, VotesThatAnyQuestionWouldGiveFindNoPassage) {
  config.attention.reread_tokens = 64;
  // Neither has a term of the text.
  EXPECT_THAT(Ask(Prose(800), "ZQX?").sources, ::testing::Not(IsEmpty()));
  EXPECT_THAT(Ask(Prose(800), "?").sources, IsEmpty());
}

TEST_F(Retrieval, SourcesNameTheLinesThatWereReadAgain) {
  config.attention.copy_heads = 0;  // A made-up model's votes mean nothing.
  config.attention.reread_tokens = 64;
  const std::string before = Prose(300) + "\n";
  const std::string text = before + "ZQX 7.\n" + Prose(500, 2);
  const int64_t line = 1 + std::count(before.begin(), before.end(), '\n');
  const Answer answer = Ask(text, "ZQX?");
  ASSERT_THAT(answer.sources, SizeIs(1));
  EXPECT_EQ(answer.sources[0].path, "text");
  EXPECT_THAT(answer.sources[0].first_line,
              ::testing::AllOf(::testing::Le(line), ::testing::Ge(line - 3)));
  EXPECT_THAT(answer.sources[0].last_line,
              ::testing::AllOf(::testing::Ge(line), ::testing::Le(line + 3)));

  config.attention.reread_tokens = 0;
  const Answer plain = Ask(text, "ZQX?");
  EXPECT_THAT(plain.sources, IsEmpty());
  EXPECT_GT(answer.prompt_tokens, plain.prompt_tokens);
  EXPECT_LE(answer.prompt_tokens, plain.prompt_tokens + 64 + 2);
}

}  // namespace
}  // namespace longhaul::testing
