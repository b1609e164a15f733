// Capacity changes speed, never the answer.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/engine/rig.h"
#include "tests/kernels/backends.h"

namespace longhaul::testing {
namespace {

class SameLogits : public Rig {
 protected:
  SameLogits() {
    if (DeviceUnderTest() == "cpu") platform.device = MakeDeviceUnderTest();
  }

  std::vector<float> Logits() {
    const std::unique_ptr<Core> core = Start();
    std::vector<float> logits = TailLogits(*core, tokens_);
    counters_ = core->worker.cache().counters();
    disk_reads_ = core->worker.host_cache().counters().reads;
    return logits;
  }

  std::vector<int32_t> tokens_ = ByteTokens(Prose(700));
  CacheCounters counters_;
  int64_t disk_reads_ = 0;
};

TEST_F(SameLogits, WithACacheSmallerThanTopK) {
  const std::vector<float> huge = Logits();
  EXPECT_EQ(disk_reads_, 0);
  EXPECT_GT(counters_.hits, 0);
  for (const int64_t blocks : {int64_t{1}, kTopK - 1, kTopK, kTopK + 1, 10 * kTopK}) {
    SetCaches(fmt::format("{} blocks", blocks));
    EXPECT_TRUE(Identical(Logits(), huge)) << blocks << " blocks";
    EXPECT_GT(counters_.misses, 0);
  }
}

TEST_F(SameLogits, ByEveryPathToTheDisk) {
  const std::vector<float> resident = Logits();
  SetCaches("3 blocks");
  // The first is io_uring wherever the system allows it.
  for (const char* io : {"auto", "threads"}) {
    config.cache.io = io;
    EXPECT_TRUE(Identical(Logits(), resident)) << io;
    EXPECT_GT(disk_reads_, 0);
  }
  const std::shared_ptr<FileFaults> faults = UseFaultyDisk();
  faults->shuffle_seed = 7;
  EXPECT_TRUE(Identical(Logits(), resident)) << "reads that end late and out of order";
  EXPECT_EQ(faults->reads, disk_reads_);
}

TEST_F(SameLogits, ForExactAttentionOverOffloadedKv) {
  config.Set("attention.exact_tokens", "all");
  const std::vector<float> resident = Logits();
  for (const char* cache : {"1 block", "7 blocks"}) {
    SetCaches(cache);
    EXPECT_TRUE(Identical(Logits(), resident)) << cache;
    EXPECT_GT(counters_.misses, 0);
  }
}

TEST_F(SameLogits, AloneAndBesideAnotherSequenceInOneStep) {
  SetCaches("30 blocks");
  const std::unique_ptr<Core> core = Start();
  core->admission.Admit({2 * std::ssize(tokens_), 0});
  const std::vector<int32_t> other = ByteTokens(Prose(100, 2));
  const auto start = [&](std::span<const int32_t> tokens) {
    Sequence seq = core->worker.NewSequence();
    core->worker.Feed(seq, tokens.first(tokens.size() - 20), AttentionMode::kWindow, false);
    core->worker.UpdateIndex(seq);
    return seq;
  };
  std::vector<float> alone;
  for (const std::span<const int32_t> tokens : {std::span(other), {tokens_}}) {
    Sequence seq = start(tokens);
    FeedForLogits(*core, seq, tokens.last(20), AttentionMode::kRetrieve, alone);
  }

  Sequence shallow = start(other);
  Sequence deep = start(tokens_);
  const std::vector<Span> spans = {
      {&shallow, std::span(other).last(20), AttentionMode::kExact, false, 20},
      {&deep, std::span(tokens_).last(20), AttentionMode::kRetrieve, false, 20}};
  core->worker.runner().Forward(spans);
  std::vector<float> together;
  for (int64_t row = 0; row < 40; ++row) {
    const std::span<const float> logits = core->worker.runner().Logits(row);
    together.insert(together.end(), logits.begin(), logits.end());
  }
  EXPECT_TRUE(Identical(together, alone));
}

TEST_F(SameLogits, ForAQuestionLongerThanTheCacheAndAnAnswerTenTimesTheWindow) {
  config.attention.window_tokens = kBlockTokens;
  config.sampling.max_tokens = 10 * config.attention.window_tokens;
  const std::string question = Prose(300, 2) + "?";
  const Answer resident = Ask(Prose(200), question);
  SetCaches("2 blocks");
  const Answer spilled = Ask(Prose(200), question);
  EXPECT_THAT(spilled.tokens, ::testing::SizeIs(config.sampling.max_tokens));
  EXPECT_GT(spilled.stats.disk_reads, 0);
  EXPECT_TRUE(Identical(spilled.logprobs, resident.logprobs));
  EXPECT_THAT(FilesIn("kv"), ::testing::IsEmpty());
}

// A device under test fills fresh memory with NaN.
TEST_F(SameLogits, InFreshSlotsAndInThoseThatHeldAnotherText) {
  const std::unique_ptr<Core> used = Start();
  for (const int64_t length : {kBlockTokens - 1, kBlockTokens, kBlockTokens + 1,
                               12 * kBlockTokens - 1, 12 * kBlockTokens, 12 * kBlockTokens + 1}) {
    TailLogits(*used, ByteTokens(Prose(220, length)), 2);
    const auto tokens = std::span(tokens_).first(length);
    EXPECT_TRUE(Identical(TailLogits(*Start(), tokens, 4), TailLogits(*used, tokens, 4))) << length;
  }
}

TEST_F(SameLogits, ForAQuestionWhateverWasAskedOrReadBefore) {
  const std::string text = Prose(900);
  const Answer first = Ask(text, "Who lost a lantern?");
  SetCaches("2 blocks");
  Engine engine(config, monitor);
  Context book = engine.ReadText(text);
  book.Ask("What did the tailor mend?");
  Context other = engine.ReadText(Prose(500, 2));
  other.Ask("Who sold the gate?");
  const Answer again = book.Ask("Who lost a lantern?");
  EXPECT_EQ(again.tokens, first.tokens);
  EXPECT_TRUE(Identical(again.logprobs, first.logprobs));
  EXPECT_GT(again.stats.disk_reads, 0);
  EXPECT_GT(again.cached_tokens, std::ssize(text) - 2 * kBlockTokens);
}

}  // namespace
}  // namespace longhaul::testing
