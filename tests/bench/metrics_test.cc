#include "bench/tasks/metrics.h"

#include <vector>

#include "bench/tasks/dataset.h"
#include "tests/support/errors.h"

#include "bench/tasks/completion_task.h"

namespace longhaul::bench {
namespace {

TEST(Metrics, RulerCountsTheAnswersThatAreHeldInAnyCase) {
  const std::vector<std::string> answers = {"ÉTÉ", "12", "otter", "fox"};
  EXPECT_EQ(ShareHeld("un été, 3125", answers, false), 0.5);
  EXPECT_EQ(ShareHeld("Otters", answers, true), 1);
  EXPECT_EQ(ShareHeld("", answers, true), 0);
}

TEST(Metrics, AnAnswerNeedsEveryWordButArticlesAndPossessives) {
  EXPECT_EQ(HasEveryWord("It was an IRON pot, the cook's.", "The cook’s iron pot"), 1);
  EXPECT_EQ(HasEveryWord("It was an iron potato.", "iron pot"), 0);
  EXPECT_EQ(HasEveryWord("是1900年的事", "1900 年"), 1);
  EXPECT_EQ(HasEveryWord("the", "the"), 0);
}

TEST(Metrics, ANameIsFinishedByItsRestAndNoMore) {
  const Cursor cursor = {"x = max", "max_rows", 3};
  EXPECT_TRUE(cursor.IsFinishedBy("_rows + 1"));
  EXPECT_FALSE(cursor.IsFinishedBy("_rows_read"));
  EXPECT_FALSE(cursor.IsFinishedBy("(max_rows)"));
  EXPECT_EQ(CommonestName("max max max max_a max_b max_b", cursor), "max_b");
}

TEST(Metrics, F1IgnoresCasePunctuationAndArticlesAndCountsRepeats) {
  EXPECT_EQ(WordF1("The mare's name!", "a MARES name"), 1);
  EXPECT_DOUBLE_EQ(WordF1("red red red fox", "red hen"), 1.0 / 3);
  EXPECT_EQ(WordF1("the", "the"), 0);
  EXPECT_DOUBLE_EQ(CharacterF1("是 北京。", "北京"), 0.8);
}

// The values are those of the packages rouge 1.0.1 and rouge_score 0.1.2.
TEST(Metrics, EachRougeAgreesWithItsPackage) {
  struct Case {
    const char* reply;
    const char* answer;
    double rouge_l;
    double rouge_lsum;
  };
  for (const Case& one :
       std::vector<Case>{{"The ferry left at dawn. The crew slept.\nThe harbour was quiet. ",
                          "At dawn the ferry left the harbour.\nIt was quiet, and the crew slept.",
                          0.521739, 0.769231},
                         {"b a b a c. c a", "a b c\na c b. b", 1.000000, 0.714286},
                         {"x y. x", "y x", 0.500000, 0.800000},
                         {"x y\nx", "y x", 1.000000, 0.800000},
                         {"x y. y", "y x", 1.000000, 0.400000},
                         {"x y\ny", "y x", 0.500000, 0.400000},
                         {"", "x", 0, 0}}) {
    EXPECT_NEAR(RougeL(one.reply, one.answer), one.rouge_l, 1e-6) << one.reply;
    EXPECT_NEAR(RougeLsum(one.reply, one.answer), one.rouge_lsum, 1e-6) << one.reply;
  }
}

TEST(Dataset, EachKindOfLineIsScoredByItsOwnRule) {
  struct Case {
    std::string task;
    std::string fields;
    const char* reply;
    double score;
  };
  const std::string options = R"("options": ["w", "x", "y", "z"], "answer": ["y"])";
  const std::string choices =
      R"("question": "Q", "choice_A": "w", "choice_B": "x", "choice_C": "y", "choice_D": "z")";
  for (
      const Case& one : std::vector<Case>{
          {"", R"("dataset": "hotpotqa_e", "answers": ["p", "q r"], "all_classes": null)", "q r",
           1},
          {"", R"("dataset": "triviaqa", "answers": ["p"])", "\np\nq r", 1},
          {"",
           R"("dataset": "trec", "answers": ["Big city"], "all_classes": ["Big", "Big city", "Date"])",
           "Big city or Date", 0.5},
          {"", R"("dataset": "passage_retrieval_en", "answers": ["Paragraph 12"])", "12 or 1", 0.5},
          {"", R"("dataset": "lcc", "answers": ["abcd"])", "```\n// no\nabxd\nabcd", 0.75},
          {"", choices + R"(, "answer": "C")", "A guess: the answer is (C).", 1},
          {"longbook_choice_eng", options, "C. y", 1},
          {"code_debug", options, "B, not C", 0},
          {"passkey", R"("answer": ["71432"])", "It is 71432.", 1},
          {"passkey", R"("answer": ["71432"])", "1: 71432", 0},
          {"kv_retrieval", R"("answer": "ab-12")", "\"ab-12\".", 1},
          {"kv_retrieval", R"("answer": "ab-12")", "ab-123", 0},
          {"math_find", R"("answer": [2.5])", "2.50.", 1},
          {"code_run", R"("answer": [-7])", "3 - 10 = -7.", 1},
          {"math_calc", R"("answer": [[1, -3, 4, 9]])", "[1, -3, -4, 9]", 0.5}}) {
    const Example example = ParseExample(R"({"context": "T", )" + one.fields + "}", one.task, "f");
    EXPECT_DOUBLE_EQ(example.score(one.reply), one.score) << one.fields;
  }
  EXPECT_THAT(
      ParseExample(R"({"context": "T", "input": "{x}", )" + options + "}", "code_debug", "f")
          .question,
      ::testing::StartsWith("{x}\nA. w\nB. x\nC. y\nD. z\n"));
  EXPECT_THAT([] { ParseExample("{}", "book", "f"); },
              testing::Fails(ErrorCode::kBadInput, "\"book\"", "--task", "longbook_qa_eng"));
}

}  // namespace
}  // namespace longhaul::bench
