// A short form of `longhaul-bench recall`, on a published model. The first run downloads it.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "bench/needles.h"
#include "tests/engine/rig.h"

namespace longhaul::testing {
namespace {

TEST(Recall, FactsPastTheTrainedLengthAreAnsweredAsFromAnExcerpt) {
  constexpr size_t kExcerptBytes = 12'500;  // 3K tokens, as in the benchmark.
  const TempDir dir;
  Config config;
  config.model.path = "HuggingFaceTB/SmolLM2-135M-Instruct";
  config.model.device = "cpu";
  config.cache.dir = dir.path();
  config.Set("cache.host", "32MiB");
  config.sampling.max_tokens = 40;
  const std::vector<bench::Needle> needles = bench::MakeNeedles(8, 1);
  const bench::Haystack haystack = bench::Plant(Prose(44'000), needles);

  Engine engine(config);
  Context whole = engine.ReadText(haystack.text);
  ASSERT_GT(whole.tokens(), 10'000);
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
    const std::string_view excerpt =
        bench::Excerpt(haystack.text, haystack.offsets[i], kExcerptBytes, 0.5);
    right_from_excerpt += holds(engine.ReadText(excerpt).Ask(needles[i].question));
  }
  EXPECT_GE(right, 4) << transcript;
  EXPECT_GE(10 * right, 9 * right_from_excerpt) << transcript;
}

}  // namespace
}  // namespace longhaul::testing
