// What is guessed and what is verified, with no model and no clock.
#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <numeric>
#include <random>

#include "engine/speculation/lookup_drafter.h"
#include "engine/speculation/speculator.h"

namespace longhaul {
namespace {

using Tokens = std::vector<int32_t>;

Tokens RandomTokens(std::mt19937& random, size_t count, int32_t kinds) {
  Tokens tokens(count);
  for (int32_t& token : tokens) token = static_cast<int32_t>(random() % kinds);
  return tokens;
}

Tokens Bytes(std::string_view text) { return {text.begin(), text.end()}; }

int64_t MatchAt(const Transcript& text, int64_t end) {
  int64_t count = 0;
  while (count < std::min(end, Match::kLongest) &&
         text[end - 1 - count] == text[text.size() - 1 - count]) {
    ++count;
  }
  return count;
}

TEST(SuffixIndex, FindsALongestMatchAsAScanWould) {
  std::mt19937 random(1);
  for (int round = 0; round < 400; ++round) {
    const int32_t kinds = 1 + round % 4;
    const Tokens shared = RandomTokens(random, random() % 200, kinds);
    const Transcript text = {shared, RandomTokens(random, 1 + random() % 40, kinds + round % 2)};
    int64_t in_shared = 0;
    int64_t in_own = 0;
    for (int64_t end = 1; end < text.size(); ++end) {
      int64_t& longest = end <= std::ssize(shared) ? in_shared : in_own;
      longest = std::max(longest, MatchAt(text, end));
    }
    const Match indexed = SuffixIndex(shared).Find(text);
    const Match scanned = FindInOwnPart(text);
    ASSERT_EQ(indexed.tokens, in_shared) << round;
    ASSERT_EQ(MatchAt(text, indexed.next), in_shared);
    ASSERT_EQ(scanned.tokens, in_own) << round;
    ASSERT_EQ(MatchAt(text, scanned.next), in_own);
  }
}

// Decodes a known answer, with a made-up time for each step.
class Decoding {
 public:
  Decoding(bool measures, Tokens document, Tokens rest)
      : speculator_(measures, 32), document_(std::move(document)), suffixes_(document_) {
    speculator_.Add(MakeLookupDrafter());
    sequence_.text = {document_, std::move(rest)};
    sequence_.suffixes = &suffixes_;
  }

  std::span<const Draft> Drafts(int64_t depth, DraftRoom room = {63, 7}) {
    sequence_.depth = depth;
    DraftContext* const context = &sequence_;
    speculator_.Draft({&context, 1}, 1, room);
    return sequence_.tree.drafts();
  }

  // How many times as fast as plain decoding it was. Each timing that it sees is off by some
  // percent.
  double Speedup(const Tokens& answer, const std::function<double(double)>& seconds_of) {
    std::mt19937 random(1);
    double seconds = 0;
    for (auto next = answer.begin(); next != answer.end();) {
      const int64_t rows = 1 + std::ssize(Drafts(std::min<int64_t>(31, answer.end() - next - 1)));
      const double step = seconds_of(static_cast<double>(rows));
      seconds += step;
      speculator_.cost().Observe(rows, step * (0.85 + static_cast<double>(random() % 31) / 100));
      TokenTree& tree = sequence_.tree;
      int32_t node = TokenTree::kRoot;
      do {
        sequence_.text.own.push_back(*next);
        node = tree.Follow(node, *next++);
      } while (node != TokenTree::kNone && tree[node].draft != TokenTree::kNone);
    }
    return static_cast<double>(answer.size()) * seconds_of(1) / seconds;
  }

 private:
  Speculator speculator_;
  Tokens document_;
  SuffixIndex suffixes_;
  DraftContext sequence_;
};

// Each draft as its token, with its parent's place before it unless that is the draft before.
std::string Shown(std::span<const Draft> drafts) {
  std::string text;
  for (int i = 0; i < std::ssize(drafts); ++i) {
    if (drafts[i].parent != i - 1) text += " " + std::to_string(drafts[i].parent) + ">";
    text += static_cast<char>(drafts[i].token);
  }
  return text;
}

TEST(Lookup, PrefersThePassageAndBranchesWhereTheDocumentDiffers) {
  Decoding decoding(false, Bytes("1the key is under a stone."),
                    Bytes("2the key is up a tree. 3the key is "));
  EXPECT_EQ(Shown(decoding.Drafts(4)), "up a 0>nde");
  EXPECT_EQ(Shown(decoding.Drafts(4, {63, 0})), "up a");
  EXPECT_EQ(Shown(decoding.Drafts(4, {2, 7})), "up");
}

TEST(Lookup, ALongerMatchInTheDocumentBeatsThePassage) {
  Decoding decoding(false, Bytes("the brass key is under a stone."),
                    Bytes("No key is lost. See the brass key is "));
  EXPECT_THAT(Shown(decoding.Drafts(5)), ::testing::StartsWith("under -1>lo"));
}

TEST(Lookup, TakesUpACopyWhereAnEditBrokeIt) {
  Decoding decoding(false, {}, Bytes("1the lanturn went out. An ermine slept. 2the lant"));
  decoding.Speedup(Bytes("er"), [](double) { return 1.0; });
  EXPECT_THAT(Shown(decoding.Drafts(3)), ::testing::StartsWith("n w"));
}

TEST(Lookup, AMatchThatRunsIntoItselfRepeats) {
  EXPECT_EQ(Shown(Decoding(false, {}, Bytes("abcabcabcabcabca")).Drafts(7)), "bcabcab");
  EXPECT_EQ(Shown(Decoding(false, {}, Bytes("abc")).Drafts(7)), "");
}

double OnACpu(double rows) { return 0.02 * std::max(1 + rows / 20, 0.4 + rows / 5); }
double OnAGpu(double rows) { return 0.005 * (1 + rows / 500); }
double WithNothingToGain(double rows) { return 0.01 * rows; }

class Auto : public ::testing::Test {
 protected:
  // Of so few kinds that a short match is always at hand, and nearly always wrong.
  Tokens Noise(size_t count) { return RandomTokens(random_, count, 40); }

  std::mt19937 random_{2};
  const Tokens document_ = Noise(30'000);
  const Tokens quote_{document_.begin() + 5000, document_.begin() + 5400};
};

TEST_F(Auto, GrowsTheTreeAsFarAsTheHardwareRewardsIt) {
  EXPECT_GT(Decoding(true, document_, {1}).Speedup(quote_, OnACpu), 4);
  EXPECT_GT(Decoding(true, document_, {1}).Speedup(quote_, OnAGpu), 16);
}

TEST_F(Auto, BacksOffWhenGuessesFailAndComesBackWhenTheyDoNot) {
  const Tokens noise = Noise(400);
  EXPECT_LT(Decoding(false, document_, {1}).Speedup(noise, OnACpu), 0.95);
  Decoding decoding(true, document_, {1});
  EXPECT_GT(decoding.Speedup(noise, OnACpu), 0.99);
  EXPECT_GT(decoding.Speedup(quote_, OnACpu), 4);
}

TEST_F(Auto, BacksOffWhenRowsCostAsMuchAsSteps) {
  Tokens edited = quote_;
  for (size_t i = 0; i < edited.size(); i += 9) edited[i] = 99;
  EXPECT_LT(Decoding(false, document_, {1}).Speedup(edited, WithNothingToGain), 0.7);
  Decoding decoding(true, document_, {1});
  decoding.Speedup({edited.begin(), edited.begin() + 200}, WithNothingToGain);
  EXPECT_GT(decoding.Speedup({edited.begin() + 200, edited.end()}, WithNothingToGain), 0.9);
}

TEST(StepCost, LearnsTheShapeThroughAChangeOfLevel) {
  StepCost cost;
  std::mt19937 random(1);
  for (int step = 0; step < 300; ++step) {
    const int64_t rows = 1 + static_cast<int64_t>(random() % 24);
    cost.Observe(rows, OnACpu(static_cast<double>(rows)) * (step < 150 ? 1 : 1.7));
  }
  for (const int rows : {1, 3, 8, 20}) EXPECT_NEAR(cost.Seconds(rows) / OnACpu(rows), 1.7, 0.15);
}

}  // namespace
}  // namespace longhaul
