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

TEST_F(Likelihood, IsThatOfAPromptOfTheOpeningAndThePassage) {
  const std::string text = Prose(410);
  const std::vector<int32_t> tokens = ByteTokens(text);
  const std::string question = "Who found it?";
  SetCaches("1 blocks");
  const std::unique_ptr<Core> core = Start();
  const auto prefix = PrefillTokens(*core, tokens, 100);
  Engine engine(config, monitor);
  // No whole stripe, one, and one and a part.
  for (const int64_t opening : {0, 16, 21}) {
    RescoreStage stage(core->worker, {500, 1}, *prefix, std::span(tokens).first(opening),
                       std::span(tokens).subspan(301, 40), question);
    stage.Start();
    for (Span span; !(span = stage.Pending()).tokens.empty(); stage.Apply(span, 0)) {
      span = core->worker.Cut(span, 20);
      core->worker.runner().Forward({&span, 1});
    }
    const std::string prompt =
        text.substr(0, opening) + text.substr(301, 40) + "\n\nQuestion: " + question;
    const std::vector<float> all =
        engine.Generate(prompt, {}, {.prompt_logprobs = true}).prompt_logprobs;
    EXPECT_EQ(stage.logprob(),
              std::accumulate(all.end() - std::ssize(question) - 1, all.end(), 0.0F))
        << opening;
  }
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
