#include "engine/serving/token_budget.h"

#include <gmock/gmock.h>

#include <numeric>
#include <random>

namespace longhaul {

namespace {

using ::testing::ElementsAre;

std::vector<int64_t> Dealt(std::vector<RowDemand> demands, int64_t rows, int64_t turn = 0) {
  SplitTokenBudget(demands, rows, turn);
  std::vector<int64_t> granted(demands.size());
  for (size_t i = 0; i < granted.size(); ++i) granted[i] = demands[i].granted;
  return granted;
}

TEST(SplitTokenBudget, TheOldestPromptGetsHalfAndTheShortestTheRest) {
  EXPECT_THAT(Dealt({{9000}}, 256), ElementsAre(256));
  EXPECT_THAT(Dealt({{9000}, {8000}, {30}}, 256), ElementsAre(128, 98, 30));
  EXPECT_THAT(Dealt({{1, true}, {9000}, {10}}, 256), ElementsAre(1, 54, 10));
}

TEST(SplitTokenBudget, StaysInTheBudgetAndStarvesNobody) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const int64_t rows = round % 2 == 0 ? 8 : 64;
    const auto decoding = static_cast<int64_t>(random() % 300);
    std::vector<RowDemand> demands(decoding, {1, true});
    demands.push_back({1 + static_cast<int64_t>(random() % 500)});
    std::vector<int64_t> totals(demands.size());
    for (int64_t turn = round; turn <= round + decoding / (rows * 3 / 4); ++turn) {
      const std::vector<int64_t> granted = Dealt(demands, rows, turn);
      ASSERT_EQ(std::accumulate(granted.begin(), granted.end(), int64_t{0}),
                std::min(rows, decoding + demands.back().rows));
      ASSERT_GT(granted.back(), 0);
      for (size_t i = 0; i < granted.size(); ++i) totals[i] += granted[i];
    }
    ASSERT_THAT(totals, ::testing::Each(::testing::Gt(0))) << round;
  }
}

}  // namespace

}  // namespace longhaul
