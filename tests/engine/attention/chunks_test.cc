// attention.read = "retrieve"
#include <gmock/gmock.h>

#include "io/file.h"
#include "tests/engine/rig.h"

namespace longhaul::testing {
namespace {

class Runs : public Rig {
 protected:
  Runs() { config.attention.read = "retrieve"; }

  // Of a document that is fed `step` tokens at a time, from the token at `from` on.
  std::vector<float> Logits(std::span<const int32_t> tokens, int64_t step, int64_t from = 0) {
    const std::unique_ptr<Core> core = Start();
    core->admission.Admit({std::ssize(tokens), 0});
    Sequence seq = core->worker.NewSequence();
    core->worker.Feed(seq, tokens.first(from), AttentionMode::kWindow, false);
    std::vector<float> logits;
    for (int64_t at = from; at < std::ssize(tokens); at += step) {
      const auto some = tokens.subspan(at, std::min(step, std::ssize(tokens) - at));
      FeedForLogits(*core, seq, some, AttentionMode::kWindow, logits);
    }
    choices_ = seq.choices;
    return logits;
  }

  const std::string text_ = Prose(400);
  const std::vector<int32_t> tokens_ = ByteTokens(text_);
  std::vector<Choice> choices_;
};

// With one layer, a key and a value depend on their own token alone.
TEST_F(Runs, ATokenSeesTheBlocksOfItsRunsLastVoterBetweenTheSinkAndItsWindow) {
  Write({.layers = 1, .kv_heads = 1, .trained_tokens = 192, .type = DType::kF32});
  Logits(std::span(tokens_).first(kChunkTokens + kChunkVoters), 400);
  ASSERT_EQ(choices_.size(), kTopK);
  std::vector<int32_t> joined(tokens_.begin(), tokens_.begin() + kBlockTokens);
  for (const Choice& choice : choices_) {
    const auto block = tokens_.begin() + (1 + choice.block) * kBlockTokens;
    joined.insert(joined.end(), block, block + kBlockTokens);
  }
  joined.insert(joined.end(), tokens_.begin() + RoundDown(399 - 64, kBlockTokens), tokens_.end());

  const std::vector<float> retrieved = Logits(tokens_, 1, 399);
  config.attention.read = "window";
  EXPECT_GT(LargestDifference(retrieved, Logits(tokens_, 1, 399)), 0.5F);
  config.attention.exact_tokens = AttentionSettings::kAll;
  EXPECT_LT(LargestDifference(retrieved, Logits(joined, 1, std::ssize(joined) - 1)), 0.03F);
}

TEST_F(Runs, LogitsDependOnNeitherTheStepsNorTheCacheNorLaterTokens) {
  const auto tokens = std::span(tokens_).first(290);
  const std::vector<float> whole = Logits(tokens, 290, 250);
  SetCaches("1 block");
  EXPECT_TRUE(Identical(Logits(tokens, 9, 250), whole));
  const std::vector<float> start = Logits(tokens.first(259), 290, 250);
  EXPECT_TRUE(Identical(start, std::span(whole).first(start.size())));
}

TEST_F(Runs, ATextThatIsResumedOrMendedInsideARunAnswersAsAFreshOne) {
  const Answer fresh = Ask(text_);
  config.cache.persist = true;
  Ask(text_.substr(0, 320));
  notices.clear();
  EXPECT_TRUE(Identical(Ask(text_).logprobs, fresh.logprobs));
  EXPECT_THAT(notices, ::testing::ElementsAre(::testing::HasSubstr("going on from")));

  for (const std::filesystem::path& path : FilesIn("kv")) {
    if (path.extension() != ".kv") continue;
    const std::string junk(FileBytes(path) / 4, 'x');
    File::OpenToUpdate(path).WriteAt(3 * std::ssize(junk), std::as_bytes(std::span(junk)));
  }
  EXPECT_TRUE(Identical(Ask(text_).logprobs, fresh.logprobs));
  EXPECT_THAT(notices, ::testing::Contains(::testing::HasSubstr("was damaged")));
}

TEST_F(Runs, SavedKvIsNotUsedUnderOtherRulesOfSelection) {
  config.cache.persist = true;
  const Config usual = config;
  const auto tokens = std::span(tokens_).first(32);
  const auto names = [&] {
    const std::unique_ptr<Core> core = Start();
    core->admission.Admit({std::ssize(tokens), 0});
    return core->store.NameStripes(tokens, AttentionMode::kWindow);
  };
  const std::vector<uint64_t> first = names();
  EXPECT_EQ(names(), first);
  for (const auto& [key, value] : {std::pair("read", "window"), std::pair("top_k", "3"),
                                   std::pair("carry", "0.5"), std::pair("copy_heads", "1")}) {
    config = usual;
    config.Set(std::string("attention.") + key, value);
    EXPECT_NE(names(), first) << key;
  }
}

}  // namespace
}  // namespace longhaul::testing
