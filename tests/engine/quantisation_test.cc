// model.weights and cache.kv, on every device.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

class Quantisation : public Rig {
 protected:
  std::vector<float> Logits(int64_t tokens = 120) {
    return TailLogits(*Start(), ByteTokens(Prose(tokens)));
  }

  // The mean over rows, in nats.
  static double Divergence(std::span<const float> from, std::span<const float> to) {
    const size_t vocab = TinyModel().vocab;
    double total = 0;
    for (size_t row = 0; row < from.size(); row += vocab) {
      double from_sum = 0;
      double to_sum = 0;
      double weighted = 0;
      for (size_t i = row; i < row + vocab; ++i) {
        from_sum += std::exp(from[i]);
        to_sum += std::exp(to[i]);
        weighted += std::exp(from[i]) * (from[i] - to[i]);
      }
      total += weighted / from_sum + std::log(to_sum / from_sum);
    }
    return total * static_cast<double>(vocab) / static_cast<double>(from.size());
  }

  int64_t WeightBytes() { return WeightSizes(Start()->model.setup(), true).step_bytes; }
};

// A divergence grows as the square of the error, which is 0.5% of a weight at 8 bits and 8% at 4.
TEST_F(Quantisation, WeightsShrinkAndStayNearTheirModel) {
  const std::vector<float> stored = Logits();
  const auto bytes = static_cast<double>(WeightBytes());
  config.model.weights = "q8";
  const double q8 = Divergence(stored, Logits());
  EXPECT_NEAR(static_cast<double>(WeightBytes()) / bytes, 8.5 / 16, 0.02);
  config.model.weights = "q4";
  const double q4 = Divergence(stored, Logits());
  EXPECT_LT(static_cast<double>(WeightBytes()) / bytes, 0.37);  // The head keeps 8 bits.
  EXPECT_LT(q8, 0.004);
  EXPECT_THAT(q4, ::testing::AllOf(::testing::Gt(10 * q8), ::testing::Lt(0.4)));
  EXPECT_THAT(notices, ::testing::IsEmpty());
}

TEST_F(Quantisation, MatricesOfAnOddWidthStayAsStoredWithANotice) {
  Write({.intermediate = 101});
  const std::vector<float> stored = Logits();
  config.model.weights = "q8";
  EXPECT_LT(Divergence(stored, Logits()), 0.004);
  EXPECT_THAT(notices, ::testing::ElementsAre(::testing::HasSubstr("leaves 2 matrices")));
}

TEST_F(Quantisation, DoesNotHideDamagedWeights) {
  Write({.nan_tensor = "model.layers.0.self_attn.v_proj.weight"});
  for (const auto& [weights, kv] : {std::pair("q4", "auto"), {"auto", "q8"}}) {
    config.model.weights = weights;
    config.cache.kv = kv;
    EXPECT_THAT([&] { Ask("A text."); }, Fails(ErrorCode::kNumeric, "finite")) << weights;
  }
}

TEST_F(Quantisation, KeysAndValuesHalveAndStayNearTheirModel) {
  Write({.head_dim = 64});
  const std::vector<float> wide = Logits();
  const int64_t bytes = Start()->model.setup().geometry.block_bytes;
  config.cache.kv = "q8";
  EXPECT_EQ(2 * Start()->model.setup().geometry.block_bytes, bytes);
  EXPECT_THAT(Divergence(wide, Logits()), ::testing::AllOf(::testing::Gt(0), ::testing::Lt(0.002)));
}

// A bias of 300 would leave steps of 2.4 for keys that vary by 1.75, and a divergence near 1.
TEST_F(Quantisation, KeysWithLargeBiasesStayNearTheirModel) {
  Write({.family = "qwen2", .head_dim = 64, .slow_key_bias = 300});
  const std::vector<float> wide = Logits();
  config.cache.kv = "q8";
  EXPECT_LT(Divergence(wide, Logits()), 0.002);
}

TEST_F(Quantisation, KeysWithLargeBiasesRetrieveTheSameBlocks) {
  Write({.family = "qwen2", .head_dim = 64, .trained_tokens = 192, .slow_key_bias = 300});
  const std::vector<float> wide = Logits(700);
  const int64_t top_k = std::exchange(config.attention.top_k, 0);
  const double without_retrieval = Divergence(wide, Logits(700));
  config.attention.top_k = top_k;
  config.cache.kv = "q8";
  EXPECT_LT(Divergence(wide, Logits(700)), without_retrieval / 4);
}

TEST_F(Quantisation, LeavesTheAnswerIndependentOfMemoryDraftsAndSaving) {
  Write({.family = "qwen2", .trained_tokens = 192});
  config.model.weights = "q4";
  config.cache.kv = "q8";
  const std::string text = Prose(500);
  const Answer plain = Ask(text);
  SetCaches("3 blocks");
  config.speculation = {.mode = "draft", .drafts = {config.model.path}};
  config.cache.persist = true;
  for (const bool saved : {false, true}) {
    const Answer answer = Ask(text);
    EXPECT_TRUE(Identical(answer.logprobs, plain.logprobs)) << saved;
    EXPECT_GT(answer.stats.drafted, 0);
    EXPECT_GT(answer.stats.disk_reads, 0);
  }
}

TEST_F(Quantisation, AnotherTypeMissesTheSavedText) {
  config.cache.persist = true;
  const auto cached_tokens = [&](const char* weights, const char* kv) {
    config.model.weights = weights;
    config.cache.kv = kv;
    return Engine(config, monitor).ReadText(Prose(200)).cached_tokens();
  };
  for (const bool again : {false, true}) {
    for (const auto& [weights, kv] :
         {std::pair("auto", "auto"), {"q8", "auto"}, {"q4", "auto"}, {"auto", "q8"}}) {
      EXPECT_EQ(cached_tokens(weights, kv) > 0, again) << weights << ", " << kv;
    }
  }
}

}  // namespace
}  // namespace longhaul::testing
