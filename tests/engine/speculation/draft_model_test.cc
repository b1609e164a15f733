// A second model as the drafter.
#include <gmock/gmock.h>

#include <cmath>
#include <fstream>
#include <map>

#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class DraftModels : public Rig {
 protected:
  DraftModels() { config.sampling.max_tokens = 24; }

  std::filesystem::path AddDraft(const TinyModel& model) {
    std::filesystem::path path = dir / ("draft" + std::to_string(config.speculation.drafts.size()));
    WriteTinyModel(model, path);
    config.speculation.mode = "draft";
    config.speculation.drafts.push_back(path);
    return path;
  }
};

TEST_F(DraftModels, ATwinDrawsTheSameSamplesSoItsFirstChoicesAreAllAccepted) {
  config.sampling.temperature = 1;
  config.sampling.top_p = 0.9;
  config.sampling.max_tokens = 21;
  const Answer plain = Ask("A kettle.", "Who?");
  AddDraft({.trained_tokens = 192});
  const Answer drafted = Ask("A kettle.", "Who?");
  EXPECT_TRUE(Identical(drafted.logprobs, plain.logprobs));
  EXPECT_EQ(drafted.stats.accepted, 16);  // Four steps of four drafts and a fifth token.
  EXPECT_GT(drafted.stats.drafted, 16) << "second choices";
}

TEST_F(DraftModels, SeveralOfOtherShapesMergeIntoOneTree) {
  config.sampling.temperature = 3;
  const Answer plain = Ask(Prose(300));
  AddDraft({.family = "qwen2", .layers = 1, .heads = 3, .kv_heads = 1, .head_dim = 32, .seed = 2});
  const Answer one = Ask(Prose(300));
  AddDraft({.trained_tokens = 192});
  const Answer two = Ask(Prose(300));
  EXPECT_TRUE(Identical(one.logprobs, plain.logprobs));
  EXPECT_TRUE(Identical(two.logprobs, plain.logprobs));
  EXPECT_GT(two.stats.accepted, one.stats.accepted);
  config.speculation.mode = "auto";
  EXPECT_TRUE(Identical(Ask(Prose(300)).logprobs, plain.logprobs));
}

// Its pool has room for a sink and a window, and it can't spill.
TEST_F(DraftModels, OneTrainedOnLessThanThePromptOrTheAnswerKeepsOnlyAWindow) {
  config.sampling.max_tokens = 90;
  config.sampling.temperature = 3;
  const Answer plain = Ask(Prose(500));
  AddDraft({.layers = 1, .trained_tokens = 64});
  config.speculation.depth = 2;
  const Answer drafted = Ask(Prose(500));
  EXPECT_TRUE(Identical(drafted.logprobs, plain.logprobs));
  EXPECT_GT(drafted.stats.accepted, 0);
  EXPECT_THAT(notices, ::testing::IsEmpty());

  const auto draft_bytes = [&](int64_t tokens) {
    const Plan plan = PlanForTokens(config, tokens, monitor);
    for (const Plan::Item& item : plan.device_memory.empty() ? plan.memory : plan.device_memory) {
      if (item.name == "draft") return item.bytes;
    }
    return int64_t{0};
  };
  const int64_t bytes = draft_bytes(500);
  EXPECT_GT(bytes, 0);
  EXPECT_EQ(draft_bytes(50'000), bytes);
}

// So hot that padding would be drawn about as often as any token.
TEST_F(DraftModels, VocabulariesMayBePaddedDifferentlyAndPaddingIsNeverPicked) {
  config.sampling.temperature = 100;
  const Answer plain = Ask("A kettle.", "Who?");
  EXPECT_THAT(plain.tokens, ::testing::Each(::testing::Lt(TinyModel::kTokens)));
  for (const int64_t vocab : {int64_t{TinyModel::kTokens}, int64_t{1024}}) {
    config.speculation.drafts.clear();
    AddDraft({.vocab = vocab, .trained_tokens = 192});
    const Answer drafted = Ask("A kettle.", "Who?");
    EXPECT_TRUE(Identical(drafted.logprobs, plain.logprobs)) << vocab;
    EXPECT_GT(drafted.stats.accepted, 12);
  }
}

TEST_F(DraftModels, SwappedTokensOrTooFewAreRefusedByName) {
  const std::filesystem::path file = AddDraft({}) / "tokenizer.json";
  std::string tokenizer = Slurp(file);
  std::swap(tokenizer[tokenizer.find("\"q\":") + 1], tokenizer[tokenizer.find("\"z\":") + 1]);
  std::ofstream(file) << tokenizer;
  EXPECT_THAT([&] { Start(); }, Fails(ErrorCode::kBadInput, "draft0 can't draft for ",
                                      R"(its token 113 is "z", not "q")"));
  config.speculation.drafts.clear();
  AddDraft({.vocab = 258, .config_patch = R"({"eos_token_id": 1})"});
  EXPECT_THAT([&] { Start(); }, Fails(ErrorCode::kBadInput, "vocab_size is 258", "259 tokens"));
}

TEST_F(DraftModels, ADamagedOneCostsOnlyANotice) {
  const Answer plain = Ask("A kettle.", "Who?");
  AddDraft({.nan_tensor = "model.norm.weight"});
  EXPECT_TRUE(Identical(Ask("A kettle.", "Who?").logprobs, plain.logprobs));
  EXPECT_THAT(notices, ElementsAre(HasSubstr("draft0 no longer drafts")));
}

TEST_F(DraftModels, AModeThatUsesNoneSaysSo) {
  config.speculation = {"lookup", {"no/such-model"}};
  Start();
  EXPECT_THAT(notices, Contains(HasSubstr("speculation.drafts has no effect")));
}

// Each seed's second token goes through a draft, with a penalty from the first. The expected counts
// come from the logits alone.
TEST_F(DraftModels, SampledFrequenciesMatchTheTargetsDistribution) {
  constexpr double kTemperature = 0.7;
  constexpr double kTopP = 0.6;
  constexpr double kPenalty = 1.5;
  constexpr int kSamples = 400;
  Write({.layers = 1, .hidden = 16, .intermediate = 16, .heads = 1, .kv_heads = 1});
  const std::unique_ptr<Core> core = Start();
  const auto distribution = [&](const std::vector<int32_t>& tokens) {
    core->admission.Admit({std::ssize(tokens)});
    Sequence seq = core->worker.NewSequence();
    std::vector<float> logits;
    FeedForLogits(*core, seq, tokens, AttentionMode::kRetrieve, logits);
    const float* last = &logits[logits.size() - TinyModel{}.vocab];
    std::multimap<double, int32_t, std::greater<>> weights;
    double total = 0;
    for (int32_t id = 0; id < TinyModel::kTokens; ++id) {
      const bool seen = std::count(tokens.begin() + 1, tokens.end(), id) > 0;
      total +=
          weights.emplace(std::exp((last[id] - (seen ? kPenalty : 0)) / kTemperature), id)->first;
    }
    std::map<int32_t, double> kept;
    double mass = 0;
    for (auto at = weights.begin(); mass < kTopP * total; ++at)
      mass += kept[at->second] = at->first;
    for (auto& [id, weight] : kept) weight /= mass;
    return kept;
  };
  std::map<int32_t, double> expected;
  for (const auto& [first, chance] : distribution({'a'})) {
    for (const auto& [second, then] : distribution({'a', first})) {
      expected[second] += kSamples * chance * then;
    }
  }

  AddDraft({.layers = 1, .hidden = 16, .intermediate = 32, .heads = 1, .kv_heads = 1});
  std::vector<Request> requests(kSamples, {"a"});
  for (int i = 0; i < kSamples; ++i) {
    requests[i].options.sampling = {.temperature = kTemperature,
                                    .max_tokens = 3,
                                    .top_p = kTopP,
                                    .presence_penalty = kPenalty,
                                    .seed = static_cast<uint64_t>(i),
                                    .ignore_eos = true};
  }
  std::map<int32_t, double> observed;
  int64_t accepted = 0;
  for (const Result& result : Engine(config, monitor).GenerateAll(requests)) {
    ASSERT_THAT(expected, Contains(::testing::Key(result.answer.tokens.at(1))));
    ++observed[result.answer.tokens[1]];
    accepted += result.answer.stats.accepted;
  }
  EXPECT_THAT(accepted, ::testing::AllOf(::testing::Gt(kSamples / 20), ::testing::Lt(kSamples)));

  // Neighbours are pooled until a bin expects ten.
  double chi_square = 0;
  double bins = 0;
  double want = 0;
  double got = 0;
  for (const auto& [id, count] : expected) {
    got += observed[id];
    if ((want += count) < 10) continue;
    chi_square += (got - want) * (got - want) / want;
    ++bins;
    want = got = 0;
  }
  EXPECT_GE(bins, 8);
  EXPECT_LT(chi_square, bins + 3.5 * std::sqrt(2 * bins));
}

}  // namespace
}  // namespace longhaul::testing
