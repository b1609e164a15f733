// The model's own sampling settings, and what ends an answer early.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "engine/sampling/loop_detector.h"
#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

class Sampling : public Rig {
 protected:
  std::vector<int32_t> Tokens(const std::string& generation_config,
                              SamplingSettings sampling = {}) {
    dir.Write("model/generation_config.json", generation_config);
    sampling.max_tokens = 40;
    sampling.ignore_eos = true;
    config.sampling = sampling;
    return Engine(config, monitor).Generate("a").tokens;
  }
};

TEST_F(Sampling, TheModelsOwnValuesApplyUnderTheUsers) {
  const std::string own =
      R"({"do_sample": true, "temperature": 3, "top_k": 20, "top_p": 0.9, "min_p": 0.01, "repetition_penalty": 1.3})";
  SamplingSettings same = {
      .temperature = 3, .top_p = 0.9, .top_k = 20, .min_p = 0.01, .repetition_penalty = 1.3};
  EXPECT_EQ(Tokens(own), Tokens("{}", same));
  EXPECT_NE(Tokens(own), Tokens("{}"));
  same.top_k = 0;
  EXPECT_EQ(Tokens(own, {.top_k = 0}), Tokens("{}", same));
  EXPECT_EQ(Tokens(own, {.temperature = 0, .repetition_penalty = 1}), Tokens("{}"));
}

TEST_F(Sampling, DoSampleDecidesWhereItIsGiven) {
  EXPECT_EQ(Tokens(R"({"do_sample": false, "temperature": 3})"), Tokens("{}"));
  EXPECT_EQ(Tokens(R"({"do_sample": true})"), Tokens("{}", {.temperature = 1}));
  EXPECT_EQ(Tokens(R"({"temperature": 3})"), Tokens("{}", {.temperature = 3}));
  EXPECT_THAT([&] { Tokens(R"({"top_p": 7})"); },
              Fails(ErrorCode::kBadInput, "generation_config.json", "top_p"));
}

TEST_F(Sampling, AStopStringMayBeAControlToken) {
  config.sampling = {.temperature = 100, .max_tokens = 3000, .ignore_eos = true};
  const Answer whole = Engine(config, monitor).Generate("a");
  const auto first = std::ranges::find(whole.tokens, TinyModel::kImStart);
  ASSERT_NE(first, whole.tokens.end());
  config.sampling.stop = {"<|im_start|>", "im_"};
  const Answer stopped = Engine(config, monitor).Generate("a");
  EXPECT_EQ(stopped.tokens, std::vector(whole.tokens.begin(), first + 1));
  EXPECT_EQ(stopped.finish_reason, FinishReason::kStop);
  EXPECT_TRUE(whole.text.starts_with(stopped.text));
}

TEST_F(Sampling, AnAnswerThatLoopsIsStoppedAndARawPromptIsNot) {
  config.sampling = {.max_tokens = 600, .frequency_penalty = -10};
  const Answer answer = Ask("");
  EXPECT_TRUE(answer.looped);
  EXPECT_LT(answer.tokens.size(), 300);
  EXPECT_EQ(Engine(config, monitor).Generate("a").tokens.size(), 600);
  config.sampling.stop_loops = false;
  EXPECT_FALSE(Ask("").looped);
}

template <typename Line>
bool Loops(int lines, const Line& line) {
  LoopDetector detector;
  for (int i = 1; i <= lines; ++i) {
    for (const char byte : line(i)) detector.Push({&byte, 1});
  }
  return detector.looping();
}

TEST(LoopDetector, FindsAListThatComesRoundWhateverItsNumbers) {
  const auto item = [](int i) { return fmt::format("{}. It has {}\n", i, Prose(60, i % 7 + 1)); };
  EXPECT_FALSE(Loops(14, item));
  EXPECT_TRUE(Loops(19, item));
  EXPECT_TRUE(Loops(100, [](int) { return std::string("no, "); }));
}

TEST(LoopDetector, LetsCountingTablesAndRefrainsBe) {
  EXPECT_FALSE(Loops(900, [](int i) { return fmt::format("{}\n", i); }));
  EXPECT_FALSE(Loops(900, [](int i) { return fmt::format("{}.5\n", i); }));
  EXPECT_FALSE(Loops(200, [](int i) { return fmt::format("| {} | yes | no |\n", i); }));
  EXPECT_FALSE(Loops(20, [](int i) { return Prose(80, i) + Prose(300, 99); }));
}

}  // namespace
}  // namespace longhaul::testing
