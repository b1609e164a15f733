// A request gets the same result alone and in any batch.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <deque>

#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::shared_ptr<const Input> InputOf(Core& core, const Request& request) {
  return std::make_shared<Input>(PromptInput(core, request));
}

class Batch : public Rig {
 protected:
  std::vector<Result> GenerateAll(const std::vector<Request>& requests, int64_t size) {
    config.batch.size = size;
    const std::unique_ptr<Core> core = Start();
    std::vector<Result> results = longhaul::GenerateAll(*core, requests);
    step_rows_ = core->worker.runner().step_rows();
    return results;
  }

  std::vector<Answer> Alone(const std::vector<Request>& requests) {
    const SpeculationSettings usual = std::exchange(config.speculation, {.mode = "off"});
    const std::unique_ptr<Core> core = Start();
    config.speculation = usual;
    std::vector<Answer> answers;
    answers.reserve(requests.size());
    for (const Request& request : requests) {
      answers.push_back(Generate(*core, request.text, {}, request.options));
    }
    return answers;
  }

  static void ExpectSame(const std::vector<Result>& results, const std::vector<Answer>& alone) {
    ASSERT_EQ(results.size(), alone.size());
    for (size_t i = 0; i < alone.size(); ++i) {
      ASSERT_FALSE(results[i].error) << results[i].error->what();
      EXPECT_EQ(results[i].answer.text, alone[i].text) << i;
      EXPECT_TRUE(Identical(results[i].answer.logprobs, alone[i].logprobs)) << i;
      EXPECT_EQ(results[i].answer.prompt_logprobs, alone[i].prompt_logprobs) << i;
    }
  }

  // The most requests that had begun their answers and not ended them, after any step.
  int64_t MostAtOnce(const std::vector<Request>& requests) {
    const std::unique_ptr<Core> core = Start();
    std::deque<RequestState> states;
    Loop loop(*core, 1);
    for (const Request& request : requests)
      loop.Submit(states.emplace_back(InputOf(*core, request)));
    int64_t most = 0;
    while (loop.size() > 0) {
      loop.Step();
      most = std::max(most, std::ranges::count_if(states, [](RequestState& one) {
                        return !one.done() && !one.result().answer.tokens.empty();
                      }));
    }
    for (RequestState& one : states)
      EXPECT_EQ(one.result().answer.tokens.size(), config.sampling.max_tokens);
    return most;
  }

  int64_t step_rows_ = 0;
};

class BatchOf : public Batch, public ::testing::WithParamInterface<int> {};

TEST_P(BatchOf, SpeculatesOnOneThreadWithTheAnswersOfPlainDecoding) {
  const TinyModel model = {
      .layers = 1, .hidden = 16, .intermediate = 16, .heads = 2, .kv_heads = 1};
  Write(model);
  if (config.model.device == "cpu") config.model.threads = 1;
  config.speculation = {.mode = "draft", .drafts = {config.model.path}, .depth = 3};
  std::vector<Request> requests(GetParam());
  for (int i = 0; i < GetParam(); ++i) {
    requests[i] = {Prose(1 + i % 5, i),
                   {SamplingSettings{.temperature = i % 2 * 1.0,
                                     .max_tokens = 3 + i % 4,
                                     .seed = static_cast<uint64_t>(i),
                                     .ignore_eos = true}}};
  }
  const std::vector<Result> results = GenerateAll(requests, GetParam());
  ExpectSame(results, Alone(requests));
  int64_t accepted = 0;
  for (const Result& result : results) accepted += result.answer.stats.accepted;
  EXPECT_GT(accepted, 0);
}

INSTANTIATE_TEST_SUITE_P(, BatchOf, ::testing::Values(1, 16, 23, 32, 33, 64, 256),
                         ::testing::PrintToStringParamName());

TEST_F(Batch, QuestionsThroughATinyCacheGetTheirOwnAnswersAndSourcesInOrder) {
  const std::string text = Prose(400);
  std::vector<Request> requests;
  std::vector<Answer> alone;
  Context resident = Engine(config, monitor).ReadText(text);
  for (const char* question :
       {"Who sold the gate?", "Why?", "What did the tailor mend?", "When?"}) {
    // The first ends last.
    config.sampling.max_tokens = requests.empty() ? 20 : 5;
    requests.push_back({question, {config.sampling}});
    alone.push_back(resident.Ask(question, {}, requests.back().options));
  }
  SetCaches("3 blocks");
  config.speculation.mode = "lookup";
  config.batch.size = 3;
  std::vector<std::string> streamed(1);
  const std::vector<Result> results =
      Engine(config, monitor)
          .ReadText(text)
          .AskAll(requests,
                  {.on_text = [&](size_t index,
                                  std::string_view piece) { streamed.at(index) += piece; },
                   .on_result =
                       [&](size_t index, const Result& result) {
                         EXPECT_EQ(index + 1, streamed.size());
                         EXPECT_EQ(streamed.back(), result.answer.text);
                         streamed.emplace_back();
                       }});
  ExpectSame(results, alone);
  EXPECT_EQ(streamed.size(), requests.size() + 1);
  for (size_t i = 0; i < alone.size(); ++i) {
    EXPECT_EQ(results[i].answer.prompt_tokens, alone[i].prompt_tokens);
    EXPECT_EQ(results[i].answer.sources.at(0).first_line, alone[i].sources.at(0).first_line);
  }
}

TEST_F(Batch, PromptsShareTheBlocksOfACommonBeginning) {
  const std::string common = Prose(200);
  const std::vector<Request> requests = {{common + "1" + Prose(90, 2)},
                                         {common + "2" + Prose(60, 3)},
                                         {common + "1" + Prose(90, 2)},
                                         {common.substr(0, 70)},
                                         {common + "3", {.prompt_logprobs = true}},
                                         {"?" + common}};
  const std::vector<Answer> alone = Alone(requests);
  const auto cached = [&](int64_t size) {
    const std::vector<Result> results = GenerateAll(requests, size);
    ExpectSame(results, alone);
    std::vector<int64_t> tokens(results.size());
    for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = results[i].answer.cached_tokens;
    return tokens;
  };
  EXPECT_THAT(cached(1), ElementsAre(0, 192, 192, 64, 0, 0));
  SetCaches("2 blocks");
  EXPECT_THAT(cached(8), ElementsAre(0, 192, 256, 64, 0, 0));
}

// Exact attention over one block at a time, through segments that some of the rows share.
TEST_F(Batch, OnePassOverOffloadedKvServesEverySequence) {
  config.attention.exact_tokens = AttentionSettings::kAll;
  const std::vector<Request> requests = {
      {Prose(300)}, {Prose(300) + "?"}, {Prose(170) + Prose(120, 2)}, {Prose(300) + "!"}};
  const std::vector<Answer> alone = Alone(requests);
  SetCaches("1 block");
  ExpectSame(GenerateAll(requests, 4), alone);

  const auto reads = [&](const std::vector<Request>& questions) {
    return Engine(config, monitor)
        .ReadText(Prose(300))
        .AskAll(questions)[0]
        .answer.stats.disk_reads;
  };
  EXPECT_LT(reads({{"Who?"}, {"Why?"}, {"How?"}}), 2 * reads({{"Who?"}}));
}

TEST_F(Batch, ALongCachedPrefixBesideManyWithNoneFitsTheSmallestPlan) {
  Write({.layers = 1, .heads = 28, .kv_heads = 4, .trained_tokens = 192});
  config.sampling.max_tokens = 3;
  std::vector<Request> requests = {{Prose(330)}, {Prose(330) + "?"}};
  for (int i = 0; i < 12; ++i) requests.push_back({Prose(2 + i, 2 + i)});
  const std::vector<Answer> alone = Alone(requests);
  SetCaches("1 block");
  config.speculation.mode = "lookup";
  // The least memory that the longest is admitted with, and then a little for the others' windows.
  int64_t refused = 0;
  int64_t admitted = 1 << 30;
  while (admitted - refused > 4096) {
    platform.available_memory_bytes = (refused + admitted) / 2;
    try {
      Start()->admission.RequireFit({331, 3}, {});
      admitted = *platform.available_memory_bytes;
    } catch (const Error&) {
      refused = *platform.available_memory_bytes;
    }
  }
  for (const int64_t more : {0, 200 << 10}) {
    platform.available_memory_bytes = admitted + more;
    const std::vector<Result> results = GenerateAll(requests, 16);
    ExpectSame(results, alone);
    EXPECT_EQ(step_rows_, 8);
    if (more > 0) {
      EXPECT_GT(results[1].answer.cached_tokens, 280);
    }
  }
}

TEST_F(Batch, RequestsBeyondTheSeatsOrTheDiskWait) {
  std::vector<Request> requests;
  config.sampling.max_tokens = 16;
  requests.reserve(6);
  for (int i = 0; i < 6; ++i) requests.push_back({fmt::format("{}{}", i, Prose(30))});
  EXPECT_EQ(MostAtOnce(requests), 6);
  config.batch.size = 4;
  EXPECT_EQ(MostAtOnce(requests), 4);

  // One fits its window and this cache, and so do two. A third would need the disk.
  for (Request& request : requests) request.text += Prose(64);
  SetCaches("20 blocks");
  if (config.model.device != "cpu") config.Set("cache.host", "1 block");
  config.Set("cache.disk", "0");
  EXPECT_EQ(MostAtOnce(requests), 2);
}

TEST_F(Batch, ALongReadDoesNotStallADecodingSequence) {
  const std::unique_ptr<Core> core = Start();
  RequestState quick(
      InputOf(*core, {"a", {SamplingSettings{.max_tokens = 3, .ignore_eos = true}}}));
  RequestState slow(InputOf(*core, {Prose(1500)}));
  Loop loop(*core, 0);
  loop.Submit(quick);
  while (quick.result().answer.tokens.empty()) loop.Step();
  loop.Submit(slow);
  for (const size_t tokens : {2, 3}) {
    const int64_t before = core->worker.cached_tokens();
    loop.Step();
    EXPECT_EQ(quick.result().answer.tokens.size(), tokens);
    EXPECT_GT(core->worker.cached_tokens(), before) << "the same step reads";
  }
  EXPECT_FALSE(slow.done());
}

TEST_F(Batch, ABadRequestOrOneThatCanNeverFitFailsAtOnceAndAlone) {
  config.Set("cache.disk", "0");
  const Request good = {"The miller"};
  const Request endless = {"a", {SamplingSettings{.max_tokens = int64_t{1} << 36}}};
  const std::vector<Result> results =
      GenerateAll({good, {""}, endless, {"\xFF"}, {"a", {SamplingSettings{.top_p = 2}}}, good}, 2);
  ExpectSame({results.front(), results.back()}, Alone({good, good}));
  std::vector<std::string> messages;
  for (size_t i = 1; i < 5; ++i) messages.emplace_back(results[i].error.value().what());
  EXPECT_THAT(messages, ElementsAre(HasSubstr("empty"), HasSubstr("--set sampling.max_tokens="),
                                    HasSubstr("UTF-8"), HasSubstr("sampling.top_p")));

  const std::unique_ptr<Core> core = Start();
  RequestState request(InputOf(*core, endless));
  Loop(*core, 0).Submit(request);
  ASSERT_TRUE(request.done());
  EXPECT_EQ(request.result().error.value().code(), ErrorCode::kDoesNotFit);
}

TEST_F(Batch, AFailedReadEndsOnlyThoseInItsStepAndLeavesNothingBehind) {
  const std::vector<Request> requests = {
      {Prose(300)}, {Prose(300) + "?"}, {Prose(200, 2)}, {Prose(300) + "!"}};
  const std::vector<Answer> alone = Alone(requests);
  SetCaches("2 blocks");
  config.batch.size = 2;
  const std::shared_ptr<FileFaults> faults = UseFaultyDisk();
  const std::unique_ptr<Core> core = Start();
  core->admission.Admit({400});  // So that finding the copy heads is over.
  for (const int64_t read : {0, 90, 200}) {
    *faults = {};
    faults->fail_read = read;
    int failed = 0;
    {
      const std::vector<Result> results = longhaul::GenerateAll(*core, requests);
      for (size_t i = 0; i < results.size(); ++i) {
        if (!results[i].error) ExpectSame({results[i]}, {alone[i]});
        failed += results[i].error ? 1 : 0;
      }
    }
    EXPECT_THAT(failed, ::testing::AnyOf(1, 2)) << "read " << read;
    EXPECT_EQ(core->worker.cached_tokens(), 0);
  }
}

TEST_F(Batch, ACancellationEndsItAndKeepsTheResultsSoFar) {
  int results = 0;
  monitor.cancelled = [&] { return results == 1; };
  config.batch.size = 1;
  Engine engine(config, monitor);
  EXPECT_THAT(
      [&] {
        engine.GenerateAll({{"a"}, {"b"}},
                           {.on_result = [&](size_t, const Result&) { ++results; }});
      },
      Fails(ErrorCode::kCancelled));
  EXPECT_EQ(results, 1);
  results = 0;
  ExpectSame(engine.GenerateAll({{"b"}}), Alone({{"b"}}));
}

}  // namespace
}  // namespace longhaul::testing
