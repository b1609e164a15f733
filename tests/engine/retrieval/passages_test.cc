#include "engine/retrieval/passages.h"

#include <gmock/gmock.h>

#include <map>
#include <random>

#include "engine/text/utf8.h"

namespace longhaul::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// A token is a word with the space before it, and a stripe is four tokens.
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
      const size_t end = std::min(text.find(' ', at + 1), text.size());
      encoding.ids.push_back(
          ids_.try_emplace(text.substr(at, end - at), ids_.size()).first->second);
      encoding.starts.push_back(static_cast<int64_t>(at));
      at = end;
    }
    return encoding;
  }

  std::vector<std::string> Find(const std::string& question, int64_t budget_tokens = 100) {
    std::vector<std::string> passages;
    for (const ByteRange& range : FindPassages({.prompt = text_,
                                  .encoding = &encoding_,
                                  .document = {0, std::ssize(text_)},
                                  .question = Encode(question).ids,
                                  .votes = votes_,
                                  .first_voted = first_voted_,
                                  .block_tokens = kStripe,
                                  .budget_tokens = budget_tokens})) {
      passages.push_back(text_.substr(range.begin, range.end - range.begin));
    }
    return passages;
  }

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
    Encoding encoding;
    for (int64_t at = 0; at < std::ssize(text); ++at) {
      encoding.ids.push_back(text[at]);
      encoding.starts.push_back(at);
    }
    std::vector<float> votes(random() % 60);
    for (float& vote : votes) vote = static_cast<float>(random() % 100);
    const auto budget = static_cast<int64_t>(random() % 200);
    std::vector<bool> taken(text.size());
    int64_t tokens = 0;
    for (const ByteRange& range : FindPassages(
             {text, &encoding, document, std::span(encoding.ids).last(8), votes, 0, 16, budget})) {
      ASSERT_TRUE(document.begin <= range.begin && range.begin < range.end &&
                  range.end <= document.end);
      EXPECT_FALSE(IsContinuation(text[range.begin]) || IsContinuation(text[range.end]));
      for (int64_t at = range.begin; at < range.end; ++at, ++tokens) {
        ASSERT_FALSE(taken[at]);
        taken[at] = true;
      }
      ++found;
    }
    EXPECT_LE(tokens, budget);
  }
  EXPECT_GT(found, 100);
}

}  // namespace
}  // namespace longhaul::testing
