// No drafter changes an answer, or what it leaves behind.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <map>

#include "io/checksum.h"
#include "tests/engine/rig.h"
#include "tests/engine/speculation/scripted_drafter.h"

namespace longhaul::testing {
namespace {

using Kind = ScriptedDrafter::Kind;

const SamplingSettings kGreedy = {.max_tokens = 36, .ignore_eos = true};
const SamplingSettings kSampled = {.temperature = 1.5,
                                   .max_tokens = 36,
                                   .top_p = 0.95,
                                   .repetition_penalty = 1.2,
                                   .frequency_penalty = 0.3,
                                   .seed = 5,
                                   .ignore_eos = true};

class Speculation : public Rig {
 protected:
  // The mode that takes every guess, with the script as its only drafter.
  void Read(size_t bytes = 260) {
    config.speculation = {.mode = "draft", .depth = 8};
    context_.reset();
    core_ = Start();
    core_->worker.speculator().Add(std::make_unique<ScriptedDrafter>(script_));
    context_ = ReadText(*core_, Document::FromText(Prose(bytes), "text"));
  }

  Answer AskWith(Kind kind, int64_t depth, const SamplingSettings& sampling) {
    script_.kind = kind;
    script_.depth = depth;
    streamed_.clear();
    return longhaul::Ask(*core_, *context_, "Who?",
                         [&](std::string_view piece) { streamed_ += piece; }, {sampling});
  }

  // Also teaches the script the answer.
  Answer AskPlainly(const SamplingSettings& sampling) {
    known_.assign(sampling.max_tokens, 0);
    Answer answer = AskWith(Kind::kWrong, 0, sampling);
    known_ = answer.tokens;
    return answer;
  }

  // All that the next token would see: the stripes since the document's end, and the carried votes.
  // The unfinished stripe shows in the logits instead.
  std::vector<uint64_t> StateOf(const DraftContext& context) const {
    const BlockTable& kv = context.seq->kv;
    const Geometry& geometry = kv.cache().geometry();
    std::vector<std::byte> bytes(geometry.block_bytes);
    std::vector<uint64_t> state;
    for (int64_t stripe = context.prompt_tokens / kBlockTokens; stripe < kv.sealed_stripes();
         ++stripe) {
      for (int64_t lane = 0; lane < geometry.lanes; ++lane) {
        core_->model.setup().device().CopyOut(bytes.data(), kv.Data(stripe, lane),
                                              std::ssize(bytes));
        state.push_back(Checksum(bytes));
      }
    }
    state.push_back(Checksum(std::as_bytes(std::span(context.seq->choices))));
    state.push_back(context.seq->index.blocks());
    state.push_back(kv.cache().stripes());
    return state;
  }

  std::vector<int32_t> known_;
  std::string streamed_;
  ScriptedDrafter::Script script_ = {
      .answer_of = [this](const DraftContext&) -> const std::vector<int32_t>& { return known_; }};
  std::unique_ptr<Core> core_;
  std::optional<PinnedText> context_;
};

class EveryDrafter : public Speculation,
                     public ::testing::WithParamInterface<std::tuple<Kind, bool>> {};

TEST_P(EveryDrafter, GivesTheTokensLogitsAndStoredBlocksOfPlainDecoding) {
  const auto [kind, sampled] = GetParam();
  const SamplingSettings& sampling = sampled ? kSampled : kGreedy;
  SetCaches("5 blocks");
  Read();
  std::map<int64_t, std::vector<uint64_t>> states;
  script_.on_step = [&](const DraftContext& context) {
    states[context.text.size()] = StateOf(context);
  };
  const Answer plain = AskPlainly(sampling);
  ASSERT_EQ(plain.stats.drafted, 0);
  ASSERT_GT(plain.stats.disk_reads, 0);
  script_.on_step = [&](const DraftContext& context) {
    EXPECT_EQ(StateOf(context), states.at(context.text.size())) << context.text.size();
  };

  for (int64_t depth = 1; depth <= 8; ++depth) {
    SCOPED_TRACE(depth);
    const Answer answer = AskWith(kind, depth, sampling);
    EXPECT_EQ(answer.tokens, plain.tokens);
    EXPECT_TRUE(Identical(answer.logprobs, plain.logprobs));
    EXPECT_EQ(streamed_, plain.text);
    EXPECT_GT(answer.stats.drafted, 0);
    if (kind == Kind::kPerfect) {
      EXPECT_EQ(answer.stats.accepted, answer.stats.drafted);
      EXPECT_EQ(answer.stats.accepted, 35 - CeilDiv(35, depth + 1));
    } else if (kind == Kind::kWrong) {
      EXPECT_EQ(answer.stats.accepted, 0);
    } else {
      EXPECT_THAT(answer.stats.accepted,
                  ::testing::AllOf(::testing::Gt(8), ::testing::Lt(answer.stats.drafted)));
    }
  }
  EXPECT_TRUE(Identical(AskPlainly(sampling).logprobs, plain.logprobs)) << "a later answer";
}

INSTANTIATE_TEST_SUITE_P(, EveryDrafter,
                         ::testing::Combine(::testing::Values(Kind::kPerfect, Kind::kWrong,
                                                              Kind::kRandom),
                                            ::testing::Bool()),
                         [](const auto& test) {
                           const Kind kind = std::get<0>(test.param);
                           return fmt::format("{}{}",
                                              kind == Kind::kPerfect ? "Perfect"
                                              : kind == Kind::kWrong ? "Wrong"
                                                                     : "Random",
                                              std::get<1>(test.param) ? "Sampled" : "Greedy");
                         });

// The prompt ends one token before, at and well before exact_tokens, with and without blocks to
// retrieve by then.
TEST_F(Speculation, TreesCrossFromExactAttentionIntoRetrieval) {
  Write({.family = "qwen3", .trained_tokens = 192});
  Read(1);
  const int64_t prompt_tokens = AskPlainly({.max_tokens = 0}).prompt_tokens;
  for (const int64_t exact_tokens : {64, 128}) {
    config.attention.exact_tokens = exact_tokens;
    for (const int64_t short_by : {0, 1, 11}) {
      Read(1 + exact_tokens - short_by - prompt_tokens);
      const Answer plain = AskPlainly(kSampled);
      ASSERT_EQ(plain.prompt_tokens, exact_tokens - short_by);
      EXPECT_TRUE(Identical(AskWith(Kind::kRandom, 8, kSampled).logprobs, plain.logprobs))
          << exact_tokens << " less " << short_by;
    }
  }
}

TEST_F(Speculation, ALengthCapInsideAnAcceptedRunEndsTheAnswerThere) {
  Read(20);
  const Answer whole = AskPlainly(kSampled);
  SamplingSettings sampling = kSampled;
  for (sampling.max_tokens = 1; sampling.max_tokens <= 11; ++sampling.max_tokens) {
    const Answer answer = AskWith(Kind::kPerfect, 8, sampling);
    EXPECT_TRUE(Identical(answer.logprobs, std::span(whole.logprobs).first(sampling.max_tokens)));
    EXPECT_EQ(answer.finish_reason, FinishReason::kLength);
    EXPECT_EQ(answer.stats.drafted, answer.stats.accepted);
  }
}

TEST_F(Speculation, AnEndTokenInsideAnAcceptedRunEndsTheAnswerThere) {
  SamplingSettings sampling = {.temperature = 1, .max_tokens = 20, .presence_penalty = 50};
  sampling.seed = 1;
  Read(20);
  const Answer whole = AskPlainly(sampling);
  ASSERT_EQ(whole.finish_reason, FinishReason::kLength);
  for (size_t last = 1; last <= 9; ++last) {
    Write({.trained_tokens = 192,
           .config_patch = fmt::format(R"({{"eos_token_id": {}}})", whole.tokens[last])});
    Read(20);
    const Answer answer = AskWith(Kind::kPerfect, 8, sampling);
    EXPECT_TRUE(Identical(answer.logprobs, std::span(whole.logprobs).first(last + 1))) << last;
    EXPECT_EQ(answer.finish_reason, FinishReason::kStop);
    EXPECT_EQ(answer.stats.drafted, 8);
    EXPECT_EQ(streamed_, core_->model.tokenizer().Decode(std::span(whole.tokens).first(last)));
    EXPECT_EQ(answer.text, streamed_);
  }
}

TEST_F(Speculation, AStopStringInsideAnAcceptedRunEndsTheAnswerThere) {
  Read(20);
  // Only a whole character can be a stop string, so each place takes a seed that has one there.
  std::map<size_t, int> tried;
  SamplingSettings sampling = {.temperature = 3, .max_tokens = 12, .presence_penalty = 50};
  sampling.ignore_eos = true;
  for (; tried.size() < 9; ++sampling.seed) {
    ASSERT_LT(sampling.seed, 20);
    sampling.stop = {};
    const Answer whole = AskPlainly(sampling);
    for (size_t last = 1; last <= 9; ++last) {
      if (whole.tokens[last] >= 0x80 || tried[last]++ > 0) continue;
      sampling.stop = {std::string(1, static_cast<char>(whole.tokens[last]))};
      const Answer answer = AskWith(Kind::kPerfect, 8, sampling);
      EXPECT_TRUE(Identical(answer.logprobs, std::span(whole.logprobs).first(last + 1))) << last;
      EXPECT_EQ(streamed_, whole.text.substr(0, whole.text.find(sampling.stop[0])));
      EXPECT_EQ(answer.text, streamed_);
    }
  }
}

TEST_F(Speculation, LookupDraftsFromTheTextAndChangesNothing) {
  config.sampling.max_tokens = 60;
  const Answer plain = Ask(Prose(300));
  for (const char* mode : {"lookup", "auto"}) {
    config.speculation.mode = mode;
    const Answer answer = Ask(Prose(300));
    EXPECT_TRUE(Identical(answer.logprobs, plain.logprobs)) << mode;
    if (config.speculation.mode == "lookup") {
      EXPECT_GT(answer.stats.drafted, 0);
    }
  }
}

class SelfDrafting : public Rig {
 protected:
  SelfDrafting() {
    Write({.trained_tokens = 1024});
    config.attention.exact_tokens = AttentionSettings::kAll;
    config.sampling = {.temperature = 4, .max_tokens = 24, .ignore_eos = true};
  }
};

TEST_F(SelfDrafting, VerifiesSeveralTokensInOnePassOverOffloadedKv) {
  SetCaches("20 blocks");
  const auto decoding_reads = [&](Answer& answer) {
    const std::unique_ptr<Core> core = Start();
    const PinnedText context = ReadText(*core, Document::FromText(Prose(560), "text"));
    const Answer first =
        longhaul::Ask(*core, context, "Who?", {}, {SamplingSettings{.max_tokens = 1}});
    answer = longhaul::Ask(*core, context, "Who?", {}, {});
    return answer.stats.disk_reads - first.stats.disk_reads;
  };
  Answer plain;
  const int64_t plain_reads = decoding_reads(plain);
  config.speculation.mode = "draft";
  Answer drafted;
  const int64_t drafted_reads = decoding_reads(drafted);
  EXPECT_TRUE(Identical(drafted.logprobs, plain.logprobs));
  EXPECT_GT(drafted.stats.accepted, 8);
  EXPECT_LT(drafted_reads, plain_reads * 3 / 4);
  EXPECT_THAT(notices, ::testing::IsEmpty());
}

TEST_F(SelfDrafting, LeavesNoVotesForTheTokensPastExactTokens) {
  SetCaches("3 blocks");
  config.attention.exact_tokens = Ask(Prose(300)).prompt_tokens + 10;
  const Answer plain = Ask(Prose(300));
  config.speculation.mode = "draft";
  const Answer drafted = Ask(Prose(300));
  EXPECT_TRUE(Identical(drafted.logprobs, plain.logprobs));
  EXPECT_GT(drafted.stats.drafted, 0);
}

TEST_F(SelfDrafting, IsLeftOutWithANoticeWhileTheKvIsResident) {
  config.speculation.mode = "draft";
  EXPECT_EQ(Ask(Prose(300)).stats.drafted, 0);
  EXPECT_THAT(notices, ::testing::ElementsAre(::testing::HasSubstr("names no model")));
}

}  // namespace
}  // namespace longhaul::testing
