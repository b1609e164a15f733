// The published search models. The first run downloads the English ones.
#include <gmock/gmock.h>

#include <cstdlib>

#include "kernels/cpu/isa.h"
#include "longhaul/engine.h"
#include "tests/engine/search/recorded_encoders.h"
#include "tests/engine/search/searched.h"

namespace longhaul::testing {
namespace {

using ::testing::Contains;
using ::testing::Field;
using ::testing::IsEmpty;

void ExpectRecorded(const std::string& name, float tolerance) {
  ExpectRecordedTokens(name, PublishedEncoder(name));
  ExpectRecordedValues(name, PublishedEncoder(name), cpu::PickKernels("auto"), tolerance);
}

TEST(PublishedEncoders, TheEnglishOnesAgreeWithTransformers) {
  ExpectRecorded("Embedder", 1e-5F);
  ExpectRecorded("Reranker", 2e-4F);
}

TEST(PublishedEncoders, TheMultilingualTokenizerAgreesWithTransformers) {
  ExpectRecordedTokens("MultilingualEmbedder", PublishedEncoder("MultilingualEmbedder"));
}

TEST(PublishedEncoders, TheMultilingualOnesAgreeWithTransformers) {
  if (std::getenv("LONGHAUL_LARGE_TESTS") == nullptr) {
    GTEST_SKIP() << "it downloads 900 MiB; set LONGHAUL_LARGE_TESTS to run it";
  }
  ExpectRecorded("MultilingualEmbedder", 1e-5F);
  ExpectRecorded("MultilingualReranker", 2e-4F);
}

using Meaning = Searched;

TEST_F(Meaning, FindsANoteThatSharesNoWordWithTheQuestionAndOwnsUpToNoMatch) {
  config.search = {};
  Index({{"notes/doctor.md", "Dr Okoye says that penicillin brings me out in a rash."},
         {"notes/story.txt", ReadTextFile("docs/examples/the-salt-road.txt")}});
  EXPECT_THAT(Find({"What am I allergic to?"}).sources,
              Contains(Field(&Source::path, "notes/doctor.md")));
  EXPECT_FALSE(Find({"What is the carter's mare called?"}).weak);
  EXPECT_TRUE(Find({"Who won the 1998 football World Cup?"}).weak);
  EXPECT_THAT(notices, IsEmpty());
}

}  // namespace
}  // namespace longhaul::testing
