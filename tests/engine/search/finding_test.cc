// What a question finds by its words and by votes. Those that need meaning are in meaning_test.cc.
#include <gmock/gmock.h>

#include "tests/engine/rig.h"
#include "tests/engine/search/searched.h"
#include "tests/support/scoped_variable.h"

namespace longhaul::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::StartsWith;

class Finding : public Searched {
 protected:
  // Each fact is a paragraph, far from the others.
  void Plant(const std::vector<std::string>& facts) {
    std::string text;
    uint32_t seed = 0;
    for (const std::string& fact : facts) text += Prose(3000, ++seed) + ".\n\n" + fact + "\n\n";
    Index({{"text", text + Prose(3000)}});
  }

  std::string Text(const std::string& question) { return Find({question}).text; }
};

constexpr const char* kPool = R"(def wait(futures, timeout=None):
    """Blocks until all have finished."""
    return Waiter(futures).block(timeout)


def drain(pool):
    # We wait, and wait again, since one wait may not be enough.
    wait(pool.first)
    wait(pool.second)


def check_system_limits():
    assert open_files() < 1024


class ThreadPoolRunner:
    """Starts a few threads, and keeps them."""

    def start(self):
        check_system_limits()
)";

TEST_F(Finding, ARowComesWithItsHeader) {
  Index({{"staff.csv", StaffTable()}});
  const Excerpts found = Find({"What is Hugo Moreau's salary?"});
  EXPECT_EQ(found.text, "id: 1151, name: Hugo Moreau, city: Lyon, France, salary: 55100\n\n");
  EXPECT_THAT(Places(found.sources), ElementsAre("staff.csv:151-151", "staff.csv:1-1"));
  EXPECT_FALSE(found.weak);
}

TEST_F(Finding, EveryMatchingLineThatFitsIsGivenAndTheRestAreCounted) {
  Index({{"log", ServerLog(75)}});
  const Excerpts all = Find({"What errors are in this log?"});
  EXPECT_THAT(Places(all.sources),
              ElementsAre("log:75-75", "log:150-150", "log:225-225", "log:300-300"));
  EXPECT_EQ(all.omitted, 0);
  Index({{"log", ServerLog(10)}});
  const Excerpts some = Find({"What errors are in this log?"}, 500);
  EXPECT_THAT(some.sources, SizeIs(9));
  EXPECT_EQ(some.omitted, 21);
}

TEST_F(Finding, PathsAndHeadingsAreSearched) {
  Index({{"n/meeting-2026-03-04.md", "Decided to launch."},
         {"n/meeting-2026-09-16.md", "Decided to wait."},
         {"n/people.md", "# Ingrid\n\n" + Prose(2000) + ".\n\nBirthday: 14 August\n\n# Bo\n\n" +
                             Prose(2000) + ".\n\nBirthday: 2 May"}});
  EXPECT_THAT(Text("What did we decide in the September meeting?"),
              EndsWith("meeting-2026-09-16.md:\nDecided to wait.\n\n"));
  EXPECT_THAT(Text("When is Ingrid's birthday?"), EndsWith("14 August\n\n"));
}

TEST_F(Finding, APassageKeepsToOneFile) {
  Index({{"a.txt", Prose(900) + ". The zither is here."}, {"b.txt", Prose(900, 2)}});
  EXPECT_THAT(Text("Where is the zither?"), AllOf(EndsWith("here.\n\n"), Not(HasSubstr("b.txt"))));
}

TEST_F(Finding, ADefinitionOutranksItsUses) {
  Index({{"pool.py", kPool}});
  EXPECT_EQ(Places(Find({"What arguments does wait take?"}).sources).at(0), "pool.py:1-3");
}

TEST_F(Finding, IdentifiersMatchByTheirParts) {
  Index({{"pool.py", kPool}});
  EXPECT_EQ(Places(Find({"Where are system limits checked?"}).sources).at(0), "pool.py:12-13");
  EXPECT_EQ(Places(Find({"What is the thread pool runner?"}).sources).at(0), "pool.py:16-17");
}

TEST_F(Finding, AFollowUpKeepsItsSubjectAndANewQuestionLeavesIt) {
  Index({{"pool.py", kPool}});
  const std::string first = "What does check_system_limits do?";
  EXPECT_THAT(Places(Find({"Where is it called?", {first}}).sources), Contains("pool.py:19-20"));
  EXPECT_THAT(Places(Find({"Why?", {"Where is it called?", first}}).sources),
              Contains("pool.py:12-13"));
  EXPECT_EQ(Places(Find({"What does drain do?", {first}}).sources).at(0), "pool.py:6-9");
}

TEST_F(Finding, CaseAccentsNormalFormsAndEndingsDoNotMatter) {
  Plant({"ПАРОЛЬ ОТ СЕЙФА: 4471.", "The cafe\u0301 in Reykjavík is 52.", "STRASSE 63.",
         "渡船开往香港 74。", "Two ponies galloped 85."});
  EXPECT_THAT(Text("какой пароль?"), HasSubstr("4471"));
  EXPECT_THAT(Text("café reykjavik?"), HasSubstr("52"));
  EXPECT_THAT(Text("straße?"), HasSubstr("63"));
  EXPECT_THAT(Text("渡船去哪里？"), HasSubstr("74"));
  EXPECT_THAT(Text("Which pony gallops?"), HasSubstr("85"));
}

TEST_F(Finding, WordsInTheQuestionsOrderCountForMore) {
  Plant({"Zinc roof, copper bell: 11.", "Copper roof, zinc bell: 22.",
         "Zinc roof, copper bell: 33."});
  const std::string text = Text("copper roof");
  EXPECT_GT(text.find("22"), text.rfind("Zinc roof") + 1);
}

TEST_F(Finding, ANameThatTheFirstFactRevealsLeadsToTheSecond) {
  Plant({"The zither was built by Orla Quennell.", "Orla Quennell lives in Tromsø.",
         "Edda Voss lives in Bergen."});
  EXPECT_THAT(Text("In which town is the builder of the zither?"),
              AllOf(HasSubstr("Tromsø"), Not(HasSubstr("Bergen"))));
}

TEST_F(Finding, EverySentenceWithTheWholeQuestionStaysHoweverItRanks) {
  Plant({"One zither number is 11.", "One zither number is 22."});
  const auto chosen = [&](const std::string& question) {
    std::vector<Ranking> rankings = Rank(*index, {}, {question});
    Settle(std::vector<float>{-10, -40}, rankings.front());
    return Choose(*index, rankings).candidates;
  };
  const auto is_fact = [](const Candidate& one) { return one.focus > 0; };
  EXPECT_EQ(std::ranges::count_if(chosen("What are the zither numbers?"), is_fact), 2);
  EXPECT_EQ(std::ranges::count_if(chosen("What is the old zither's number?"), is_fact), 1);
}

TEST_F(Finding, OnlyTheFirstFewCloseCallsOfProseAreInDoubt) {
  const auto doubts = [&](const std::string& question) {
    return CountDoubts(index->passages(), Rank(*index, {}, {question}).front());
  };
  Plant({"A zither costs 11.", "A zither costs 22.", "A zither costs 33.", "A zither costs 44.",
         "A lute weighs 55.", "A lute weighs 66.", "A harp has 77 strings."});
  EXPECT_EQ(doubts("What does a zither cost?"), 3);
  EXPECT_EQ(doubts("What does a lute weigh?"), 2);
  EXPECT_EQ(doubts("How many strings has a harp?"), 0);
  Index({{"log", ServerLog(75)}});
  EXPECT_EQ(doubts("What errors are in this log?"), 0);
}

TEST_F(Finding, ANameInPassingLeadsNowhere) {
  Plant({"The zither was built by Orla Quennell.",
         "Rain spoilt most crops that summer, as everyone including Orla Quennell recalls."});
  EXPECT_THAT(Text("Who built the zither?"), AllOf(HasSubstr("built"), Not(HasSubstr("Rain"))));
}

TEST_F(Finding, EachNameOfAQuestionGetsItsSentenceBeforeAnyGetsMore) {
  Plant({"Quennell is 11.", "Voss is 22.", "Abara is 33.", "Lindqvist is 44.", "Okoye is 55."});
  const Excerpts found = Find({"How old are Quennell, Voss, Abara, Lindqvist and Okoye?"}, 100);
  for (const char* age : {"11", "22", "33", "44", "55"}) EXPECT_THAT(found.text, HasSubstr(age));
  EXPECT_LE(found.text.size(), 100);
}

TEST_F(Finding, NamesNeedNoCapitals) {
  Plant({"orla quennell is 11.", "edda voss is 22.", "femi abara is 33.", "nils okoye is 44.",
         "ida holm is 55."});
  const std::string text =
      Text("how old are orla quennell, edda voss, femi abara, nils okoye and ida holm?");
  for (const char* age : {"11", "22", "33", "44", "55"}) EXPECT_THAT(text, HasSubstr(age));
}

TEST_F(Finding, AShortParagraphComesWithWhatLeadsUpToIt) {
  std::string lead;
  while (lead.size() < 200) lead += "It rained. ";
  Index({{"text", lead + "So I asked.\n\nThe zither is in the loft.\n\nIt was dark."}});
  EXPECT_THAT(Text("Where is the zither?"),
              EndsWith("So I asked.\n\nThe zither is in the loft.\n\nIt was dark.\n\n"));
}

TEST_F(Finding, TheBestIsCutRatherThanLeftOut) {
  Plant({"海海海 zither 海海海海海海海海海海海海海海海海海海海海海海海海海海"});
  for (const size_t budget : {5, 20, 41}) {
    const std::string text = Find({"zither"}, static_cast<int64_t>(budget)).text;
    EXPECT_THAT(text, StartsWith("海"));
    EXPECT_TRUE(IsUtf8(text) && text.size() <= budget) << text;
  }
}

TEST_F(Finding, VotesFindWhatSharesNoWordWithTheQuestion) {
  Plant({"Penicillin brings me out in a rash."});
  const auto at = static_cast<int64_t>(index->passages().text().find("Penicillin"));
  const Excerpts blind = Find({"What am I allergic to?"});
  EXPECT_THAT(blind.sources, IsEmpty());
  EXPECT_TRUE(blind.weak);
  EXPECT_THAT(Find({"What am I allergic to?", {}, {{{at, at + 30}, 1}}}).text,
              HasSubstr("Penicillin"));
}

TEST_F(Finding, AQuestionWithOnlyACommonWordOfTheTextMatchesWeakly) {
  Plant({});
  EXPECT_TRUE(Find({"Which planet has the doctor's largest volcano?"}).weak);
  EXPECT_FALSE(Find({"Who found the kettle?"}).weak);
}

TEST_F(Finding, ModelsThatCannotBeHadAreNamedAndTheSearchGoesOn) {
  const ScopedVariable offline("HF_HUB_OFFLINE", "1");
  const TempDir empty;
  const ScopedVariable cache("HF_HUB_CACHE", empty.path().c_str());
  config.search = {};
  Plant({"The zither is here."});
  EXPECT_THAT(Text("Where is the zither?"), HasSubstr("here"));
  EXPECT_THAT(notices,
              ElementsAre(AllOf(HasSubstr("no embedding model"), HasSubstr("HF_HUB_OFFLINE")),
                          AllOf(HasSubstr("no reranker"), HasSubstr("search.reranker=off"))));
}

}  // namespace
}  // namespace longhaul::testing
