#include "bench/results/comparison.h"
#include "bench/results/journal.h"
#include "bench/results/report.h"
#include "bench/results/summary.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace longhaul::bench {
namespace {

using testing::Fails;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Comparison, PairsByQuestionAndTestsTheSigns) {
  EXPECT_NEAR(SignTest(7, 1), 18.0 / 256, 1e-12);
  EXPECT_EQ(SignTest(3, 3), 1);
  std::vector<Row> rows;
  for (int number = 0; number < 10; ++number) {
    rows.push_back({{"method", "a"}, {"number", number}, {"score", number < 8}});
    rows.push_back(
        {{"method", "b"}, {"number", 9 - number}, {"score", number == 0 || number == 9}});
  }
  EXPECT_EQ(ComparisonTable(rows).at(2).at(4), "+60.0 (+17 to +103), 7 won, 1 lost, p=0.07");
}

TEST(Journal, AFileCutAtAnyByteKeepsItsWholeLinesAndGoesOn) {
  const testing::TempDir dir;
  const Row run = {{"label", "a"}};
  const Row first = Journal(dir / "r", run).Add("eval", "k", {{"score", 0.1}, {"answer", "é\n\""}});
  const std::string whole = testing::Slurp(dir / "r");
  for (size_t bytes = 0; bytes <= whole.size(); ++bytes) {
    {
      Journal journal(dir.Write("r", whole.substr(0, bytes)), run);
      ASSERT_EQ(journal.Find("k") != nullptr, bytes + 1 >= whole.size()) << bytes;
      if (journal.Find("k") == nullptr) journal.Add("eval", "k", {first.begin() + 3, first.end()});
      EXPECT_EQ(*journal.Find("k"), first);
    }
    EXPECT_EQ(testing::Slurp(dir / "r"), whole) << bytes;
  }
  EXPECT_EQ(Journal(dir / "r", {{"label", "b"}}).Find("k"), nullptr);
}

TEST(Journal, AnotherKindOfFileOrOneInUseIsRefusedAndLeftAsItIs) {
  const testing::TempDir dir;
  for (const char* text : {"My notes", "{\"context\": 1}\n"}) {
    EXPECT_THAT([&] { Journal(dir.Write("notes", text), {}); },
                Fails(ErrorCode::kBadInput, "line 1 of", "notes"));
    EXPECT_EQ(testing::Slurp(dir / "notes"), text);
  }
  const Journal open(dir / "r", {});
  EXPECT_THAT([&] { Journal(dir / "r", {}); }, Fails(ErrorCode::kBadInput, "another benchmark"));
}

TEST(Summary, AScoreHasWilsonsIntervalAndTasksCountEqually) {
  std::vector<std::vector<double>> groups = {{1, 1, 1, 1, 1, 1, 1, 1, 0, 0}};
  EXPECT_NEAR(MeanScore(groups).low, 0.4902, 1e-4);
  EXPECT_NEAR(MeanScore(groups).high, 0.9433, 1e-4);
  groups.push_back({0, 0});
  EXPECT_DOUBLE_EQ(MeanScore(groups).value, 0.4);
  EXPECT_EQ(MeanScore(groups).count, 12);
}

TEST(Report, TextStaysTextAndARowThatIsGivenTwiceCountsOnce) {
  const Row run = {{"kind", "run"}, {"run", "1"}, {"label", "<script>"}, {"a.b", "<img>"}};
  const Row row = {{"kind", "recall"}, {"run", "1"}, {"key", "k"}, {"task", "niah_<b>"},
                   {"length", 4096},   {"band", 0},  {"score", 1}};
  const auto files = MakeReport(std::vector{run, row, run, row});
  EXPECT_THAT(files.at("needles.svg"), HasSubstr(">1 of 1<"));
  EXPECT_THAT(files.at("index.html"), HasSubstr(files.at("scores.svg")));
  EXPECT_THAT(files.at("index.html"), HasSubstr("100 (21-100, n=1)"));
  for (const auto& [name, text] : files) {
    for (const char* tag : {"<script", "<img", "<b>"}) EXPECT_THAT(text, Not(HasSubstr(tag)));
  }
  EXPECT_THAT([&] { MakeReport(std::vector<Row>{row}); }, Fails(ErrorCode::kBadInput, "missing"));
}

}  // namespace
}  // namespace longhaul::bench
