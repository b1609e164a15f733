// Heads that don't look far keep only their checkpoints, and no logit shows it.
#include <gmock/gmock.h>

#include "engine/api/dispatcher.h"
#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

// One lane of four is far. A window is 4 stripes, so there is a checkpoint every 256 tokens.
class Checkpoints : public Rig {
 protected:
  Checkpoints() {
    config.attention.far_heads = "copy";
    config.cache.persist = true;
    monitor.on_progress = [this](const Progress& progress) {
      if (progress.stage != Progress::Stage::kRead) return;
      if (progress.done > last_ && progress.total == total_) prefilled_ += progress.done - last_;
      last_ = progress.done;
      total_ = progress.done == progress.total ? 0 : progress.total;
    };
  }

  int64_t TakePrefilled() {
    total_ = 0;
    return std::exchange(prefilled_, 0);
  }

  // From a prefix that has every head, in an engine that has seen nothing.
  Answer Whole(const std::string& text) {
    Config own = config;
    own.cache = {.dir = dir / "other", .persist = false};
    own.speculation.mode = "off";
    Core core(own, {.on_notice = monitor.on_notice});
    PinnedText pinned = {core.texts.FromDocument(Document::FromText(text, "text"), {})};
    core.admission.ReserveSearch();
    pinned.prefix = PrefillTokens(core, pinned.text->prompter->head(), 200, true);
    Answer answer = longhaul::Ask(core, pinned, "Who found the kettle?");
    EXPECT_GT(answer.cached_tokens, std::ssize(text) - 2 * kBlockTokens);
    return answer;
  }

  std::filesystem::path OnlyKv() const {
    std::vector<std::filesystem::path> files = FilesIn("kv");
    std::erase_if(files, [](const auto& path) { return path.extension() != ".kv"; });
    EXPECT_EQ(files.size(), 1);
    return files.at(0);
  }

  void Spoil(int64_t block) const {
    const std::string junk = "not what was written";
    File::OpenToUpdate(OnlyKv()).WriteAt(block * 4096, std::as_bytes(std::span(junk)));
  }

  const std::string text_ = Prose(900);

 private:
  int64_t prefilled_ = 0;
  int64_t last_ = 0;
  int64_t total_ = 0;
};

TEST_F(Checkpoints, TheStoreHasTheFarLanesAndTheAnswerIsThatOfAllLanes) {
  const Answer expected = Whole(text_);
  for (const char* cache : {"2 blocks", "auto"}) {
    for (const bool persist : {false, true, true}) {
      SetCaches(cache);
      config.cache.persist = persist;
      config.speculation.mode = persist ? "lookup" : "off";
      EXPECT_TRUE(Identical(Ask(text_).logprobs, expected.logprobs)) << cache << persist;
    }
  }
  // Of 56 stripes, 8 are exact, 8 end the text, and 4 each end at 16, 32 and 48.
  EXPECT_EQ(FileBytes(OnlyKv()), (28 * 4 + 28) * 4096);
  TakePrefilled();
  Ask(text_);
  EXPECT_EQ(TakePrefilled(), 0);
}

TEST_F(Checkpoints, AForkReplaysFromTheCheckpointBeforeItAndLeavesOneThere) {
  Ask(text_);
  // Each parts from the text in stripe 43, and has 68 stripes.
  for (const auto& [seed, from] : {std::pair(2, 32), std::pair(3, 43)}) {
    const std::string edited = text_.substr(0, 690) + std::to_string(seed) + Prose(400, seed);
    TakePrefilled();
    const Answer answer = Ask(edited);
    EXPECT_EQ(TakePrefilled(), (68 - from) * kBlockTokens);
    EXPECT_TRUE(Identical(answer.logprobs, Whole(edited).logprobs));
    Ask(edited);
    EXPECT_EQ(TakePrefilled(), 0);
  }
  const std::string shorter = text_.substr(0, 420);
  EXPECT_TRUE(Identical(Ask(shorter).logprobs, Whole(shorter).logprobs));
  EXPECT_EQ(TakePrefilled(), (26 - 16) * kBlockTokens);
  Ask(shorter);
  EXPECT_EQ(TakePrefilled(), 0);
}

TEST_F(Checkpoints, PromptsOfABatchThatPartBetweenCheckpointsGetTheirAnswersAlone) {
  config.cache.persist = false;
  SetCaches("6 blocks");
  std::vector<Request> prompts;
  for (const int seed : {2, 3, 4})
    prompts.push_back({text_.substr(0, 420) + std::to_string(seed) + Prose(300, seed)});
  const std::vector<Result> results = Engine(config, monitor).GenerateAll(prompts);
  std::vector<int64_t> cached;
  for (size_t i = 0; i < prompts.size(); ++i) {
    EXPECT_TRUE(Identical(results[i].answer.logprobs,
                          Engine(config, monitor).Generate(prompts[i].text).logprobs));
    cached.push_back(results[i].answer.cached_tokens);
  }
  EXPECT_THAT(cached, ::testing::ElementsAre(0, 256, 416));
}

TEST_F(Checkpoints, ACancelledPrefillEndsWithOneAndItsRetryReplaysNothing) {
  config.attention.window_tokens = 80;  // So that no back end's steps end at a fixed one.
  const std::string text = Prose(1400);
  const Answer expected = Whole(text);
  for (const bool saves : {false, true}) {
    SetCaches("4 blocks");
    const std::unique_ptr<Core> core = Start();
    Loop loop(*core, 4);
    const auto input = CallInput(
        *core, {.messages = {{"user", text + "\n\nWho found the kettle?"}}, .store = saves});
    RequestState first(input);
    loop.Submit(first);
    while (first.progress().done < 300) loop.Step();
    const int64_t done = RoundDown(first.progress().done, kBlockTokens);
    ASSERT_NE(done % 320, 0);
    loop.Cancel(first);
    RequestState retry(input);
    loop.Submit(retry);
    while (!retry.done()) loop.Step();
    EXPECT_EQ(retry.progress().cached, done) << saves;
    EXPECT_TRUE(Identical(retry.result().answer.logprobs, expected.logprobs));
  }
}

TEST_F(Checkpoints, ARunThatAKillCutShortGoesOnFromItsLastOne) {
  const Answer expected = Ask(text_);
  const std::string kv = Slurp(OnlyKv());
  const std::filesystem::path ledger = OnlyKv().replace_extension(".ledger");
  std::filesystem::resize_file(ledger, Ledger::Bytes(4, 41));
  TakePrefilled();
  EXPECT_TRUE(Identical(Ask(text_).logprobs, expected.logprobs));
  EXPECT_EQ(TakePrefilled(), (56 - 32) * kBlockTokens);
  EXPECT_EQ(FileBytes(OnlyKv()), kv.size());
}

TEST_F(Checkpoints, CorruptFarBlocksAndCheckpointsAreRepairedToTheSameBits) {
  const Answer expected = Ask(text_);
  const int64_t blocks = FileBytes(OnlyKv()) / 4096;
  SetCaches("2 blocks");
  // The last block is in the final checkpoint, so every question finds the harm.
  for (const int64_t stride : {blocks, int64_t{13}, int64_t{1}}) {
    for (int64_t block = blocks - 1; block >= 0; block -= stride) Spoil(block);
    notices.clear();
    EXPECT_TRUE(Identical(Ask(text_).logprobs, expected.logprobs)) << stride;
    EXPECT_THAT(notices, Contains(HasSubstr("was damaged")));
    EXPECT_EQ(Slurp(OnlyKv()).find("not what was written"), std::string::npos);
  }
}

TEST_F(Checkpoints, AChatsNextTurnReplaysNothing) {
  Chat chat = Engine(config, monitor).ReadText(text_).StartChat();
  chat.Ask("Who?");
  for (const std::string& question :
       {std::string("Why?"), Prose(1100, 2) + "\n\nWho?", std::string("When?")}) {
    TakePrefilled();
    chat.Ask(question);
    EXPECT_LT(TakePrefilled(), std::ssize(question) + 5 * kBlockTokens);
  }
}

TEST_F(Checkpoints, ExactAttentionReadsTheOtherHeadsAgainOnceAndSaysSo) {
  const auto ask = [&](Context& context) {
    return context.Ask("Who?", {}, {.exact_attention = true});
  };
  Context context = Engine(config, monitor).ReadText(text_);
  TakePrefilled();
  const Answer answer = ask(context);
  EXPECT_EQ(TakePrefilled(), 896 - 128);
  EXPECT_THAT(
      notices,
      Contains(HasSubstr("every head's KV, and only the copy heads' was kept, so 768 tokens")));
  ask(context);
  Context reopened = Engine(config, monitor).ReadText(text_);
  EXPECT_TRUE(Identical(ask(reopened).logprobs, answer.logprobs));
  EXPECT_EQ(TakePrefilled(), 0);

  config.attention.far_heads = "all";
  config.cache.persist = false;
  Context whole = Engine(config, monitor).ReadText(text_);
  EXPECT_TRUE(Identical(ask(whole).logprobs, answer.logprobs));
}

TEST_F(Checkpoints, OtherFarHeadsKeepOnlyTheExactPartAndGiveTheirOwnAnswer) {
  Ask(text_);
  for (const auto& [key, value] : {std::pair("copy_heads", "0.5"), std::pair("far_heads", "all")}) {
    config.Set(std::string("attention.") + key, value);
    TakePrefilled();
    EXPECT_TRUE(Identical(Ask(text_).logprobs, Whole(text_).logprobs)) << key;
    EXPECT_EQ(TakePrefilled(), 896 - 128);
  }
}

TEST_F(Checkpoints, ASlidingLayerKeepsOnlyItsWindowEvenWhileAttentionIsExact) {
  Write({.family = "qwen2",
         .config_patch =
             R"({"use_sliding_window": true, "sliding_window": 50, "max_window_layers": 1})"});
  config.attention.exact_tokens = AttentionSettings::kAuto;
  config.attention.reread_tokens = 0;
  SetCaches("3 blocks");
  const Answer answer = Ask(text_);
  // Of 56 stripes, 5 start the text, 8 end it, and 4 each end at 16, 32 and 48.
  EXPECT_EQ(FileBytes(OnlyKv()), (25 * 4 + 31 * 2) * 4096);
  EXPECT_THAT(notices, ::testing::IsEmpty()) << "the full layer keeps its reach";
  // Then no layer is within the window, and the sums are in another order.
  config.attention.window_tokens = 32;
  EXPECT_LT(LargestDifference(Ask(text_).logprobs, answer.logprobs), 0.02F);
}

TEST_F(Checkpoints, ThePlanCoversWhatIsSavedAndLittleMore) {
  const std::string text = Prose(6000);
  const Plan plan = PlanForFiles(config, {dir.Write("book.txt", text)});
  Engine(config, monitor).Read({dir / "book.txt"});
  const int64_t saved = FileBytes(OnlyKv());
  EXPECT_LT(saved, 375 * 4 * 4096 * 2 / 5);
  EXPECT_GE(plan.disk_bytes, saved);
  EXPECT_LT(plan.disk_bytes, saved * 5 / 4);
}

}  // namespace
}  // namespace longhaul::testing
