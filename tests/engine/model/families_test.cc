// Tiny models of every family and shape, against transformers in fp32.
#include <gtest/gtest.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "tests/engine/model/recording.h"

namespace longhaul::testing {
namespace {

std::vector<Recording> Recordings() {
  return ReadRecordings("tests/engine/model/tiny_models.json");
}

class TinyFamily : public ::testing::TestWithParam<Recording> {};

TEST_P(TinyFamily, MatchesTransformers) {
  for (const std::string& isa : IsasToCompare()) {
    EXPECT_TRUE(GetParam().Matches(GetParam().Replay(isa), isa)) << "with " << isa;
  }
}

INSTANTIATE_TEST_SUITE_P(, TinyFamily, ::testing::ValuesIn(Recordings()),
                         [](const auto& test) { return test.param.name; });

// Whether a recording still matches when the engine is given `config_patch` in place of its own,
// within the tolerance of `isa`.
bool StillMatches(const std::string& name, const std::string& config_patch,
                  const std::string& isa) {
  for (Recording& recording : Recordings()) {
    if (recording.name != name) continue;
    recording.tiny.config_patch = config_patch;
    return recording.Matches(recording.Replay("portable"), isa);
  }
  throw std::invalid_argument("no recording is named " + name);
}

TEST(Tolerance, TheWidestCatchesAWrongRopeTypeOrWindow) {
  constexpr const char* kWidest = "avx512_bf16";
  EXPECT_FALSE(StillMatches("LinearRope", "{}", kWidest));
  EXPECT_FALSE(StillMatches("Llama3Rope", "{}", kWidest));
  EXPECT_FALSE(StillMatches("Llama3Rope", R"({"rope_scaling": {"type": "yarn", "factor": 8,
      "original_max_position_embeddings": 256, "attention_factor": 1}})",
                            kWidest));
  EXPECT_FALSE(StillMatches("YarnRope", R"({"rope_scaling": {"type": "yarn", "factor": 8,
      "original_max_position_embeddings": 256, "attention_factor": 1}})",
                            kWidest));
  EXPECT_FALSE(StillMatches("WindowOnEveryLayer", "{}", kWidest));
  EXPECT_FALSE(StillMatches("WindowByLayerType", "{}", kWidest));
  EXPECT_FALSE(StillMatches(
      "WindowOnUpperLayers",
      R"({"sliding_window": 70, "use_sliding_window": true, "max_window_layers": 2})", kWidest));
}

TEST(Tolerance, TheTightestCatchesAWindowThatIsOneTokenOut) {
  EXPECT_FALSE(StillMatches("WindowOfWholeBlocks", R"({"sliding_window": 63})", "portable"));
  EXPECT_TRUE(StillMatches("WindowOfWholeBlocks", R"({"sliding_window": 64})", "portable"));
  EXPECT_FALSE(StillMatches("WindowOfWholeBlocks", R"({"sliding_window": 65})", "portable"));
}

}  // namespace
}  // namespace longhaul::testing
