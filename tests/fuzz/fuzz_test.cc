// Replays the fuzzers' seeds, which include all that they have found.
#include <gtest/gtest.h>

#include <filesystem>

#include "longhaul/error.h"
#include "tests/fuzz/targets.h"
#include "tests/support/files.h"

namespace longhaul {
namespace {

TEST(FuzzSeeds, AreTakenOrRefusedAsTheirNamesSay) {
  for (const fuzz::Target& target : fuzz::kTargets) {
    int count = 0;
    for (const std::filesystem::path& path : std::filesystem::directory_iterator(
             std::filesystem::path("tests/fuzz/seeds") / target.name)) {
      ++count;
      std::string refusal;
      try {
        target.run(testing::Slurp(path));
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::kBadInput) << path;
        refusal = error.what();
      }
      EXPECT_EQ(!refusal.empty(), path.filename().string().starts_with("refused-"))
          << path << ": " << refusal;
    }
    EXPECT_GT(count, 0) << target.name;
  }
}

}  // namespace
}  // namespace longhaul
