// The language model's part in a search, on a tiny model.
#include <gmock/gmock.h>

#include <numeric>

#include "engine/search/query.h"
#include "engine/serving/rescore_stage.h"
#include "tests/engine/rig.h"

namespace longhaul::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;

using Likelihood = Rig;

TEST_F(Likelihood, FromStoredKvIsThatOfAPromptThatEndsThere) {
  const std::string text = Prose(410);
  const std::vector<int32_t> tokens = ByteTokens(text);
  const std::string question = "Who found it?";
  // Within exact attention, on a block's edge, inside a block, and past the last whole one.
  const std::vector<int64_t> places = {37, 256, 301, 410};
  SetCaches("1 blocks");
  const std::unique_ptr<Core> core = Start();
  const Claim claim = {500, 1};
  const auto prefix = PrefillTokens(*core, tokens, 100);
  std::vector<float> logprobs;
  for (const int64_t place : places) {
    RescoreStage stage(core->worker, claim, prefix, std::span(tokens).first(place), {}, question);
    stage.Start({});
    for (Span span; !(span = stage.Pending()).tokens.empty(); stage.Apply(span, 0)) {
      span = core->worker.Cut(span, 20);
      core->worker.runner().Forward({&span, 1});
    }
    logprobs.push_back(stage.logprob());
  }

  config.attention.top_k = 0;
  Engine engine(config, monitor);
  std::vector<float> expected;
  for (const int64_t place : places) {
    const std::string prompt = text.substr(0, place) + "\n\nQuestion: " + question;
    const std::vector<float> all =
        engine.Generate(prompt, {}, {.prompt_logprobs = true}).prompt_logprobs;
    expected.push_back(std::accumulate(all.end() - std::ssize(question) - 1, all.end(), 0.0F));
  }
  EXPECT_TRUE(Identical(logprobs, expected));
}

TEST_F(Likelihood, OrdersTheDoubtfulPassagesAndLeavesTheRestBehind) {
  Ranking ranking = {.candidates = {{.passage = 1, .score = 9},
                                    {.passage = 2, .score = 8},
                                    {.passage = 3, .score = 7},
                                    {.passage = 4, .score = 2}}};
  Settle(std::vector<float>{-50, -70, -47}, ranking);
  const auto passage = [](int32_t number) { return Field(&Candidate::passage, number); };
  EXPECT_THAT(ranking.candidates, ElementsAre(passage(3), passage(1), passage(2), passage(4)));
}

}  // namespace
}  // namespace longhaul::testing
