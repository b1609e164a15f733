#include <gtest/gtest.h>

#include <string>

#include "engine/model/open.h"
#include "engine/tokenizer/tokenizer.h"
#include "io/model_files.h"
#include "tests/engine/text/recorded.h"

namespace longhaul::testing {
namespace {

class LongTexts : public ::testing::TestWithParam<std::string> {};

TEST_P(LongTexts, GiveTheIdsOfHuggingFace) {
  ExpectRecordedLongTexts(LoadFamily(GetParam()), GetParam());
}

INSTANTIATE_TEST_SUITE_P(Tokenizer, LongTexts,
                         ::testing::Values("smollm2", "llama2", "llama3", "mistral", "tekken",
                                           "qwen", "gemma", "phi4"),
                         [](const auto& info) { return info.param; });

TEST(Tokenizer, PublishedSmolLm2GivesTheIdsOfHuggingFace) {
  const auto files = OpenModelFiles("HuggingFaceTB/SmolLM2-135M-Instruct", {});
  const Tokenizer tokenizer = LoadTokenizer(*files);
  ExpectRecordedSamples(tokenizer, "published_smollm2");
  ExpectRecordedLongTexts(tokenizer, "published_smollm2");
  EXPECT_EQ(tokenizer.EncodeText("a\x04 b\x06").dropped_bytes, 2);
}

TEST(Tokenizer, AMegabyteOfCombiningMarksIsPutInOrder) {
  std::string mixed = "x";
  std::string below;
  std::string above;
  for (int i = 0; i < 1 << 18; ++i) {
    mixed += "\u0301\u0323";
    below += "\u0323";
    above += "\u0301";
  }
  const Tokenizer tokenizer = LoadFamily("qwen");
  EXPECT_TRUE(tokenizer.Decode(tokenizer.EncodeText(mixed).ids) == "x" + below + above);
}

}  // namespace
}  // namespace longhaul::testing
