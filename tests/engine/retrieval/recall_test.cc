// A short form of `longhaul-bench facts`, on a published model. The first run downloads it.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "bench/tasks/planted_facts.h"
#include "tests/engine/rig.h"

namespace longhaul::testing {
namespace {

TEST(Recall, FactsPastTheTrainedLengthAreAnsweredAsFromAnExcerpt) {
  const TempDir dir;
  Config config;
  config.model.path = "HuggingFaceTB/SmolLM2-135M-Instruct";
  config.model.device = "cpu";
  config.cache.dir = dir.path();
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
  EXPECT_GE(right, right_from_excerpt * 9 / 10) << transcript;
}

}  // namespace
}  // namespace longhaul::testing
