#include "engine/retrieval/passages.h"

#include <gmock/gmock.h>

#include <map>
#include <random>

#include "engine/text/utf8.h"

namespace longhaul::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

// A token is a word with the space before it, or a digit, and a stripe is four tokens.
class Passages : public ::testing::Test {
 protected:
  static constexpr int64_t kStripe = 4;

  // Sixty sentences of two stripes each, alike but for those given.
  void SetText(const std::map<int, std::string>& sentences) {
    for (int i = 0; i < 60; ++i) {
      text_ += sentences.contains(i) ? sentences.at(i) : " It was a day like any other day.";
    }
    encoding_ = Encode(text_);
    votes_.assign(encoding_.ids.size() / kStripe, 0);
  }

  Encoding Encode(const std::string& text) {
    Encoding encoding;
    for (size_t at = 0; at < text.size();) {
      const size_t end = std::min(text.find_first_of(" 0123456789", at + 1), text.size());
      encoding.ids.push_back(
          ids_.try_emplace(text.substr(at, end - at), ids_.size()).first->second);
      encoding.starts.push_back(static_cast<int64_t>(at));
      at = end;
    }
    return encoding;
  }

  std::vector<std::string> Find(const std::string& question, int64_t budget_tokens = 100) {
    const Encoding asked = Encode(question);
    const longhaul::Passages found = FindPassages({.prompt = text_,
                                                   .encoding = &encoding_,
                                                   .document = {0, std::ssize(text_)},
                                                   .question = question,
                                                   .question_encoding = &asked,
                                                   .votes = votes_,
                                                   .first_voted = first_voted_,
                                                   .block_tokens = kStripe,
                                                   .budget_tokens = budget_tokens});
    keys_ = TextsOf(found.keys);
    return TextsOf(found.passages);
  }

  std::vector<std::string> TextsOf(const std::vector<ByteRange>& ranges) const {
    std::vector<std::string> texts;
    texts.reserve(ranges.size());
    for (const auto& [begin, end] : ranges) texts.push_back(text_.substr(begin, end - begin));
    return texts;
  }

  std::vector<std::string> keys_;  // Of the last Find.
  std::map<std::string, int32_t> ids_;
  std::string text_;
  Encoding encoding_;
  std::vector<float> votes_;
  int64_t first_voted_ = 0;
};

const std::map<int, std::string> kFacts = {{10, " The otter swam under the old mill wheel."},
                                           {30, " A heron stood in the reeds all morning."},
                                           {50, " The badger dug beneath the old stone wall."}};

TEST_F(Passages, RareWordsFindTheirPlaceInWholeSentences) {
  SetText(kFacts);
  EXPECT_THAT(Find(" Where was the heron all day"),
              ElementsAre("It was a day like any other day. A heron stood in the reeds all "
                          "morning. It was a day like any other day."));
}

TEST_F(Passages, EachFinderGivesItsBestAndOthersOnlyIfTheyAreClose) {
  SetText(kFacts);
  votes_[20] = 1;
  votes_[100] = 0.5F;
  EXPECT_THAT(Find(" heron"), ElementsAre(HasSubstr("heron"), HasSubstr("otter")));
  votes_[100] = 0.9F;
  EXPECT_THAT(Find(" heron"),
              ElementsAre(HasSubstr("heron"), HasSubstr("otter"), HasSubstr("badger")));
}

TEST_F(Passages, APlaceThatBothFindersLikeComesFirstAndOnce) {
  SetText(kFacts);
  votes_[20] = 1;
  votes_[100] = 0.9F;
  EXPECT_THAT(Find(" badger"), ElementsAre(HasSubstr("badger"), HasSubstr("otter")));
  EXPECT_THAT(Find(" badger", 30), ElementsAre(HasSubstr("badger")));
}

TEST_F(Passages, AFactInTheSinkOrTheWindowBeatsTheBestOfTheVotes) {
  SetText(kFacts);
  first_voted_ = 30;
  votes_.assign(60, 0);
  votes_[60 - first_voted_] = 1;
  EXPECT_THAT(Find(" otter swam morning."), ElementsAre(HasSubstr("otter"), HasSubstr("heron")));
  EXPECT_THAT(Find(" badger dug morning."), ElementsAre(HasSubstr("badger"), HasSubstr("heron")));
}

TEST_F(Passages, ANumberIsFoundWholeThoughItsDigitsAreEverywhere) {
  std::map<int, std::string> lockers;
  for (int i = 0; i < 60; ++i) lockers[i] = " Locker " + std::to_string(100 + i) + " is shut.";
  SetText(lockers);
  EXPECT_THAT(Find(" Is LOCKER 132 shut?"), ElementsAre(HasSubstr("132")));
  EXPECT_THAT(keys_, ElementsAre("Locker 132 is shut."));
}

TEST_F(Passages, WhatIsNoWordOfTheTextCountsByItsTokens) {
  SetText({{20, " It ends with ->* and nothing else."}, {40, " It is the part7 of a word."}});
  EXPECT_THAT(Find(" Which ->* operator?"), ElementsAre(HasSubstr("->*")));
  EXPECT_THAT(Find(" part"), ElementsAre(HasSubstr("part7")));
}

TEST_F(Passages, ManyPlacesLoseTheirMarginsBeforeAnyIsLeftOut) {
  std::map<int, std::string> sightings;
  for (int i = 5; i < 60; i += 10) sightings[i] = " A heron stood in the reeds all morning.";
  SetText(sightings);
  const std::vector<std::string> found = Find(" heron", 170);
  EXPECT_THAT(found, AllOf(SizeIs(6), Each(HasSubstr("heron"))));
  EXPECT_THAT(found.front(), HasSubstr("other day"));
  EXPECT_EQ(found.back(), "A heron stood in the reeds all morning.");
}

TEST_F(Passages, RareWordsLeadFromOneFactToTheNext) {
  SetText({{5, " The golden parcel went first to Ostend."},
           {20, " From Ostend the parcel went to Ghent."},
           {35, " From Ghent the parcel went to Lille."},
           {45, " It rained in Ghent that whole week."},
           {55, " Some other parcel never left the house."}});
  Find(" Where is the golden parcel now?", 200);
  EXPECT_THAT(keys_,
              ElementsAre(HasSubstr("golden"), HasSubstr("From Ostend"), HasSubstr("Lille")));
}

TEST_F(Passages, OnlyASentenceThatHasTheTermsByItselfIsAKey) {
  SetText({{10, " So Mrs. Gale met Dr. Finch there."}, {30, " An otter swam. A heron stood."}});
  Find(" Gale Finch");
  EXPECT_THAT(keys_, ElementsAre("So Mrs. Gale met Dr. Finch there."));
  EXPECT_THAT(Find(" otter heron"), ElementsAre(HasSubstr("An otter swam. A heron stood.")));
  EXPECT_THAT(keys_, IsEmpty());
}

TEST_F(Passages, NothingIsFoundWithoutASignal) {
  SetText(kFacts);
  EXPECT_THAT(Find(" unicorn"), IsEmpty());
  votes_.assign(votes_.size(), NAN);
  EXPECT_THAT(Find(" unicorn"), IsEmpty());
}

TEST(PassagesOfAnyText, AreDisjointWholeCharactersInsideTheDocumentAndTheBudget) {
  std::mt19937 random(1);
  const std::vector<std::string> pieces = {"a", "b", " ", "\n", ". ", "é", "語", "。", "\n\n"};
  int found = 0;
  for (int round = 0; round < 200; ++round) {
    std::string text = "<head>";
    for (auto count = 1 + random() % 400; count > 0; --count) text += pieces[random() % 9];
    const ByteRange document = {6, std::ssize(text)};
    text += "<tail>";
    const auto encode = [](const std::string& bytes) {
      Encoding encoding;
      for (int64_t at = 0; at < std::ssize(bytes); ++at) {
        encoding.ids.push_back(bytes[at]);
        encoding.starts.push_back(at);
      }
      return encoding;
    };
    std::string question;
    while (question.size() < 8) question += pieces[random() % 9];
    const Encoding encoding = encode(text);
    const Encoding asked = encode(question);
    std::vector<float> votes(random() % 60);
    for (float& vote : votes) vote = static_cast<float>(random() % 100);
    const auto budget = static_cast<int64_t>(random() % 200);
    const longhaul::Passages result =
        FindPassages({text, &encoding, document, question, &asked, votes, 0, 16, budget});
    int64_t tokens = 0;
    for (const std::vector<ByteRange>& ranges : {result.passages, result.keys}) {
      std::vector<bool> taken(text.size());
      for (const ByteRange& range : ranges) {
        ASSERT_TRUE(document.begin <= range.begin && range.begin < range.end &&
                    range.end <= document.end);
        EXPECT_FALSE(IsContinuation(text[range.begin]) || IsContinuation(text[range.end]));
        for (int64_t at = range.begin; at < range.end; ++at, ++tokens) {
          ASSERT_FALSE(taken[at]);
          taken[at] = true;
        }
        ++found;
      }
    }
    EXPECT_LE(tokens, budget);
  }
  EXPECT_GT(found, 100);
}

}  // namespace
}  // namespace longhaul::testing
