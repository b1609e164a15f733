#include "bench/tasks/tasks.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace longhaul::bench {
namespace {

using testing::Fails;
using ::testing::HasSubstr;

int64_t Occurrences(std::string_view text, std::string_view part) {
  int64_t count = 0;
  for (size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

class Tasks : public ::testing::Test {
 protected:
  Tasks() {
    material_.prose = testing::Prose(100'000);
    material_.count_tokens = [](std::string_view text) { return std::ssize(text) / 3; };
    for (QaSet* set : {&material_.squad, &material_.hotpot}) {
      for (size_t i = 0; i < 900; ++i) {
        set->paragraphs.push_back(fmt::format("Lighthouse {0} was built by keeper K{0}K.", i));
        set->questions.push_back({fmt::format("Who built {}?", i), {fmt::format("K{}K", i)}, {i}});
      }
    }
  }

  std::vector<Trial> Make(const std::vector<std::string>& tasks, int64_t tokens = 8192) {
    recipe_.tasks = tasks;
    recipe_.tokens = tokens;
    std::vector<Trial> trials;
    ForEachTrial(material_, recipe_, [&](const Trial& trial) { trials.push_back(trial); });
    return trials;
  }

  Material material_;
  Recipe recipe_ = {.samples = 3, .bands = 4};
};

TEST_F(Tasks, EveryTextFillsItsLengthAndHoldsItsAnswersWhichNoQuestionGivesAway) {
  for (const int64_t tokens : {1024, 8192}) {
    std::map<std::string, int> counts;
    for (const Trial& trial : Make(TaskNames(), tokens)) {
      EXPECT_LE(material_.count_tokens(trial.text), tokens - 256);
      EXPECT_GE(material_.count_tokens(trial.text), (tokens - 256) * 95 / 100);
      std::set<std::string> questions;
      for (const Sample& sample : trial.samples) {
        ++counts[sample.task];
        EXPECT_TRUE(questions.insert(sample.question).second) << sample.question;
        for (const std::string& answer : sample.answers) {
          EXPECT_THAT(trial.text, HasSubstr(answer)) << sample.task;
          EXPECT_EQ(Occurrences(sample.question, answer), 0) << sample.task;
        }
      }
    }
    for (const std::string& task : TaskNames()) EXPECT_EQ(counts[task], task == "grid" ? 12 : 3);
  }
}

TEST_F(Tasks, EachHasRulersNumberOfFactsAndAnswers) {
  const std::map<std::string, std::pair<size_t, size_t>> sizes = {{"niah_single_1", {1, 1}},
                                                                  {"niah_single_3", {1, 1}},
                                                                  {"niah_multikey_1", {4, 1}},
                                                                  {"niah_multikey_2", {1, 1}},
                                                                  {"niah_multivalue", {4, 4}},
                                                                  {"niah_multiquery", {4, 4}},
                                                                  {"vt", {5, 5}},
                                                                  {"cwe", {0, 10}},
                                                                  {"fwe", {0, 3}}};
  for (const auto& [task, size] : sizes) {
    const Sample sample = Make({task}).front().samples.front();
    EXPECT_EQ(std::pair(sample.offsets.size(), sample.answers.size()), size) << task;
  }
}

TEST_F(Tasks, AChainComesInOrderAndCountsAreAsStated) {
  const Trial chain = Make({"vt"}).front();
  const std::vector<std::string>& names = chain.samples.front().answers;
  for (size_t i = 1; i < names.size(); ++i) {
    const size_t hop = chain.text.find(fmt::format("{} is set to {}.", names[i], names[i - 1]));
    ASSERT_NE(hop, std::string::npos);
    EXPECT_LT(chain.text.find(names[i - 1]), hop);
  }
  const Trial common = Make({"cwe"}).front();
  for (const std::string& word : common.samples.front().answers) {
    EXPECT_EQ(Occurrences(common.text, ". " + word + " "), 30);
  }
  const Trial frequent = Make({"fwe"}).front();
  const auto dots = static_cast<double>(Occurrences(frequent.text, "..."));
  EXPECT_NEAR(Occurrences(frequent.text, frequent.samples.front().answers[2]), dots / 16, 1);
}

TEST_F(Tasks, ANeedleOfTheGridLiesInItsBand) {
  for (const Trial& trial : Make({"grid"})) {
    for (const Sample& sample : trial.samples) {
      const auto depth = static_cast<double>(100 * sample.offsets.at(0)) / trial.text.size();
      EXPECT_NEAR(depth, sample.band.value_or(-100) + 12.5, 14.5);
    }
  }
}

TEST_F(Tasks, TheSeedDecidesEverythingAndTheSpacingHowManyShareAText) {
  const std::vector<Trial> first = Make({"niah_single_2"});
  ASSERT_EQ(first.size(), 1);
  EXPECT_EQ(Make({"niah_single_2"}).front().text, first.front().text);
  recipe_.seed = 2;
  EXPECT_NE(Make({"niah_single_2"}).front().samples[0].answers, first.front().samples[0].answers);
  recipe_.spacing_tokens = 1 << 20;
  EXPECT_EQ(Make({"niah_single_2"}).size(), 3);
}

TEST_F(Tasks, MaterialThatIsTooShortIsNamed) {
  EXPECT_THAT([&] { Make({"grid"}, 65536); }, Fails(ErrorCode::kBadInput, "--text gives", "65280"));
  EXPECT_THAT([&] { Make({"qa_1"}, 65536); }, Fails(ErrorCode::kBadInput, "--qa gives"));
}

TEST(QaFile, BothFormatsAreReadAndQuestionsWithNoAnswerAreLeftOut) {
  const QaSet squad = ParseQaFile(R"({"data": [{"paragraphs": [
      {"context": "A", "qas": [{"question": "Q", "answers": [], "is_impossible": true}]},
      {"context": "B", "qas": [{"question": "R", "answers": [{"text": "b"}, {"text": "c"}]}]}]}]})",
                                  "s.json");
  ASSERT_EQ(squad.questions.size(), 1);
  EXPECT_THAT(squad.questions[0].answers, ::testing::ElementsAre("b", "c"));
  EXPECT_EQ(squad.paragraphs.at(squad.questions[0].paragraphs.at(0)), "B");

  const QaSet hotpot = ParseQaFile(
      R"([{"question": "Q", "answer": "yes", "context": [["T", ["a.", " b."]], ["U", ["c."]]]}])",
      "h.json");
  EXPECT_TRUE(hotpot.hotpot);
  EXPECT_THAT(hotpot.paragraphs, ::testing::ElementsAre("T\na. b.", "U\nc."));
  EXPECT_THAT([] { ParseQaFile("{}", "x.json"); },
              Fails(ErrorCode::kBadInput, "x.json", "SQuAD", "'data'"));
}

}  // namespace
}  // namespace longhaul::bench
