// A short form of `longhaul-bench facts`, on a published model. The first run downloads it.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "bench/tasks/planted_facts.h"
#include "kernels/cpu/isa.h"
#include "kernels/cpu/kernel_table.h"
#include "tests/engine/rig.h"

namespace longhaul::testing {
namespace {

// A small model's answer can turn on a near-tie, so every machine that can runs the same kernels.
Config Published(const TempDir& dir) {
  Config config;
  config.model.path = "HuggingFaceTB/SmolLM2-135M-Instruct";
  config.model.device = "cpu";
  if (std::ranges::count(cpu::SupportedKernels(), "avx2", &cpu::KernelTable::name) > 0)
    config.model.isa = "avx2";
  config.cache.dir = dir.path();
  return config;
}

TEST(Recall, FactsPastTheTrainedLengthAreAnsweredAsFromAnExcerpt) {
  const TempDir dir;
  Config config = Published(dir);
  config.Set("cache.host", "32MiB");
  config.sampling.max_tokens = 40;
  const std::vector<bench::Needle> needles = bench::MakeNeedles(8, 1);
  const bench::Haystack haystack =
      bench::Plant(ReadTextFile("docs/examples/the-salt-road.txt"), needles);

  Engine engine(config);
  Context whole = engine.ReadText(haystack.text);
  ASSERT_GT(whole.tokens(), 8192);
  std::string transcript;
  int right = 0;
  int right_from_excerpt = 0;
  for (size_t i = 0; i < needles.size(); ++i) {
    const auto holds = [&](const Answer& answer) {
      return answer.text.find(needles[i].value) != std::string::npos ? 1 : 0;
    };
    const Answer answer = whole.Ask(needles[i].question);
    EXPECT_GT(answer.stats.disk_reads, 0);
    const auto line =
        1 + std::count(haystack.text.data(), &haystack.text[haystack.offsets[i]], '\n');
    ASSERT_FALSE(answer.sources.empty());
    EXPECT_TRUE(answer.sources[0].first_line <= line && line <= answer.sources[0].last_line)
        << needles[i].question;
    right += holds(answer);
    transcript += fmt::format("{} ({}, from {} sources): {}\n", needles[i].question,
                              needles[i].value, answer.sources.size(), answer.text);
    const std::string_view excerpt = bench::Excerpt(haystack.text, haystack.offsets[i], 2000, 0.5);
    right_from_excerpt += holds(engine.ReadText(excerpt).Ask(needles[i].question));
  }
  RecordProperty("right", right);
  RecordProperty("right_from_excerpt", right_from_excerpt);
  EXPECT_GE(right_from_excerpt, 5);
  EXPECT_GE(10 * right, 9 * right_from_excerpt) << transcript;
}

// The questions and their answers are model-written, as the story is.
TEST(Recall, FarBlocksDoNoHarmAndVotesFindWhatSharesNoWord) {
  const std::vector<std::pair<std::string, std::string>> questions = {
      {"What is the carter's mare called?", "Duchess"},
      {"What was the carter's name?", "Finch"},
      {"How much does the cousin with the mill owe the aunt?", "forty"},
      {"How many days did it take to dispose of the stock?", "nine"},
      {"How many arches has the bridge at Stoke Ferrers?", "seven"},
      {"Who was the landlady of the Three Pigeons?", "Garland"},
      {"What colour was the schoolmaster's umbrella?", "green"},
      {"What had the two brothers at Cold Comfort quarrelled about?", "gate"},
      {"What subject was Mr. Thorne dismissed for teaching?", "astronomy"},
      {"What did the turf of the salt road smell of?", "thyme"}};
  const TempDir dir;
  Config config = Published(dir);
  config.attention.exact_tokens = 1024;
  config.sampling.max_tokens = 24;
  std::string text = ReadTextFile("docs/examples/the-salt-road.txt");
  const size_t middle = text.find("\n\n", text.size() / 3);
  text.insert(
      middle,
      "\n\nPenicillin gives Dorothea a terrible rash, so no doctor may prescribe it for her.");
  const auto right = [&](const Config& own) {
    Context story = Engine(own).ReadText(text);
    return std::ranges::count_if(questions, [&](const auto& pair) {
      return story.Ask(pair.first).text.find(pair.second) != std::string::npos;
    });
  };
  Config off = config;
  off.attention.top_k = 0;
  const int64_t right_when_off = right(off);
  EXPECT_GE(2 * right_when_off, std::ssize(questions));
  EXPECT_GE(right(config), right_when_off);

  const int64_t line = 3 + std::count(text.data(), &text[middle], '\n');
  const auto finds = [&](Config own) {
    own.search = {"off", "off"};
    const Answer answer =
        Engine(own).ReadText(text).Ask("Which antibiotic causes an allergic reaction?");
    return std::ranges::any_of(answer.sources, [&](const Source& source) {
      return source.first_line <= line && line <= source.last_line;
    });
  };
  EXPECT_FALSE(finds(off));
  EXPECT_TRUE(finds(config));
}

TEST(Recall, WhatLeadsUpToAPassageTellsWhomItIsAbout) {
  const std::string road = ReadTextFile("docs/examples/the-salt-road.txt");
  const auto tale = [](const std::string& who, const std::string& trade, const std::string& place) {
    return fmt::format(
        "\n\n{0} was the {1} of the next valley. Everyone there knew {0}, and said that no {1} had "
        "ever worked so hard for so little, from the first frosts of one year to the last of the "
        "next, and with never a word of complaint.\n\nOne evening he took the brass key from its "
        "hook, looked up and down the lane to be sure that nobody was watching, and hid the key "
        "{2}. "
        "Then he put out the lamp, climbed the stairs, and slept soundly until the morning.\n\n",
        who, trade, place);
  };
  const auto pages = [&](size_t first) {
    const size_t begin = road.find("\n\n", first * 5000);
    return road.substr(begin + 2, road.find("\n\n", begin + 5000) - begin - 2);
  };
  const std::string text = pages(0) + tale("Tobias", "cooper", "under a stone") + pages(2) +
                           tale("Merrick", "weaver", "inside a boot") + pages(4);
  const TempDir dir;
  Config config = Published(dir);
  config.attention.exact_tokens = 1024;
  config.sampling.max_tokens = 1;
  Context story = Engine(config).ReadText(text);
  for (const auto& [who, place] : {std::pair("Tobias", "stone"), {"Merrick", "boot"}}) {
    const Answer answer = story.Ask(fmt::format("Where did {} hide the brass key?", who));
    const size_t at = text.find(fmt::format("a {}. Then", place));
    EXPECT_EQ(answer.sources.at(0).last_line, 1 + std::count(text.data(), &text[at], '\n')) << who;
  }
}

}  // namespace
}  // namespace longhaul::testing
