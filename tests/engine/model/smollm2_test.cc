// A published model, against transformers in fp32. The first run downloads it.
#include <gtest/gtest.h>

#include <string>

#include "tests/engine/model/recording.h"

namespace longhaul::testing {
namespace {

class SmolLm2 : public ::testing::TestWithParam<Recording> {};

TEST_P(SmolLm2, MatchesTransformers) {
  for (const std::string& isa : IsasToCompare()) {
    EXPECT_TRUE(GetParam().Matches(GetParam().Replay(isa), isa)) << "with " << isa;
  }
}

INSTANTIATE_TEST_SUITE_P(, SmolLm2,
                         ::testing::ValuesIn(ReadRecordings("tests/engine/model/smollm2.json")),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace longhaul::testing
