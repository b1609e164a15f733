// A text is read once. Each Start() stands for a new process.
#include <gmock/gmock.h>

#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class SavedText : public Rig {
 protected:
  SavedText() {
    config.cache.persist = true;
    monitor.on_progress = [this](const Progress& progress) {
      if (progress.stage != Progress::Stage::kRead) return;
      if (!read_from_) read_from_ = progress.done;
      read_to_ = progress.done;
    };
  }

  Answer Fresh(const std::string& text, const std::string& question = "Who found the kettle?") {
    const CacheSettings usual = config.cache;
    config.cache.persist = false;
    Answer answer = Ask(text, question);
    config.cache = usual;
    return answer;
  }

  // The tokens that went through the model as document.
  int64_t TokensRead(const std::string& text) {
    read_from_.reset();
    read_to_ = 0;
    last_ = Ask(text);
    return read_to_ - read_from_.value_or(0);
  }

  fs::path FileOf(const std::string& extension) const {
    for (const fs::path& path : FilesIn("kv")) {
      if (path.extension() == extension) return path;
    }
    return {};
  }

  static void Flip(const fs::path& path, int64_t offset) {
    const char byte = static_cast<char>(Slurp(path).at(offset) ^ 0x40);
    File::OpenToUpdate(path).WriteAt(offset, std::as_bytes(std::span(&byte, 1)));
  }

  static constexpr int64_t kRecordBytes = 4 * 4096;
  const std::string text_ = Prose(700);
  Answer last_;

 private:
  std::optional<int64_t> read_from_;
  int64_t read_to_ = 0;
};

TEST_F(SavedText, AQuestionHasTheSameLogitsColdAndAfterARestartAndAnotherQuestion) {
  const Answer fresh = Fresh(text_);
  EXPECT_EQ(TokensRead(text_), 704);
  EXPECT_TRUE(Identical(last_.logprobs, fresh.logprobs));
  Ask(text_, "What did the tailor mend?");
  const std::shared_ptr<FileFaults> faults = UseFaultyDisk();
  for (const char* cache : {"auto", "2 blocks"}) {
    SetCaches(cache);
    EXPECT_EQ(TokensRead(text_), 0);
    EXPECT_TRUE(Identical(last_.logprobs, fresh.logprobs)) << cache;
    if (config.cache.host == Capacity{}) {
      EXPECT_EQ(faults->bytes_written, 0);
    }
  }
  EXPECT_THAT(notices, IsEmpty());
}

TEST_F(SavedText, OpeningLoadsTheIndexAndOnlyTheKvAfterItsLastPage) {
  const std::string text = Prose(1100);
  Ask(text);
  const std::shared_ptr<FileFaults> faults = UseFaultyDisk();
  const std::unique_ptr<Core> core = Start();
  const PinnedText context = ReadText(*core, Document::FromText(text, "text"));
  // 69 stripes: one of sink, four pages of 16, and four more.
  EXPECT_EQ(context.prefix->seq.index.blocks(), 68);
  EXPECT_EQ(faults->reads, 4 * core->model.setup().geometry.lanes);
  EXPECT_EQ(context.cached_tokens, context.tokens());
}

TEST_F(SavedText, ALongerOrEditedTextReadsAndWritesOnlyItsNewPart) {
  Ask(text_);
  const std::shared_ptr<FileFaults> faults = UseFaultyDisk();
  const std::string longer = text_ + Prose(100, 2);
  const std::string edited = text_.substr(0, 500) + Prose(200, 3);
  for (const auto& [text, tokens] : {std::pair(longer, 96), std::pair(edited, 208)}) {
    faults->bytes_written = 0;
    EXPECT_EQ(TokensRead(text), tokens);
    EXPECT_EQ(faults->bytes_written, tokens / kBlockTokens * kRecordBytes);
    EXPECT_TRUE(Identical(last_.logprobs, Fresh(text).logprobs));
    const Answer first = last_;
    EXPECT_EQ(TokensRead(text), 0);
    EXPECT_TRUE(Identical(last_.logprobs, first.logprobs));
  }
}

TEST_F(SavedText, WhatShapesKvMakesAMissAndMovingTheModelDoesNot) {
  const std::string text = Prose(200);
  ASSERT_EQ(TokensRead(text), 192);
  const Config usual = config;
  for (const auto& [key, value] :
       {std::pair("exact_tokens", "48"), std::pair("sink_tokens", "32"),
        std::pair("window_tokens", "48"), std::pair("block_tokens", "32")}) {
    config.Set(std::string("attention.") + key, value);
    EXPECT_EQ(TokensRead(text), 192) << key;
    config = usual;
  }
  Write({.trained_tokens = 192, .config_patch = R"({"rope_theta": 777})"});
  EXPECT_EQ(TokensRead(text), 192) << "RoPE";

  Write({.trained_tokens = 192});
  const fs::path weights = dir / "model/model.safetensors";
  Flip(weights, FileBytes(weights) - 2);
  EXPECT_EQ(TokensRead(text), 192) << "one weight";

  Write({.trained_tokens = 192});
  std::string tokenizer = Slurp(dir / "model/tokenizer.json");
  std::swap(tokenizer[tokenizer.find("\"u\":") + 1], tokenizer[tokenizer.find("\"z\":") + 1]);
  dir.Write("model/tokenizer.json", tokenizer);
  EXPECT_EQ(TokensRead(text), 192) << "the tokenizer";

  Write({.trained_tokens = 192});
  fs::rename(dir / "model", config.model.path = dir / "moved");
  EXPECT_EQ(TokensRead(text), 0);
}

TEST_F(SavedText, SettingsThatLeaveKvAloneKeepItAndGiveTheirOwnAnswer) {
  Ask(text_);
  for (const auto& [key, value] : {std::pair("copy_heads", "1"), std::pair("top_k", "2")}) {
    config.Set(std::string("attention.") + key, value);
    EXPECT_EQ(TokensRead(text_), 0);
    EXPECT_TRUE(Identical(last_.logprobs, Fresh(text_).logprobs)) << key;
  }
}

TEST_F(SavedText, ATruncatedFlippedOrMissingFileNeverChangesTheAnswer) {
  const std::string text = Prose(400);
  const Answer expected = Ask(text);
  const std::vector<std::function<void(const fs::path&)>> harms = {
      [](const fs::path& path) { fs::resize_file(path, FileBytes(path) / 3); },
      [](const fs::path& path) { Flip(path, 5); },
      [](const fs::path& path) { Flip(path, FileBytes(path) / 2); },
      [](const fs::path& path) { fs::remove(path); }};
  for (const char* extension : {".kv", ".ledger", ".index"}) {
    for (const auto& harm : harms) {
      harm(FileOf(extension));
      EXPECT_TRUE(Identical(Ask(text).logprobs, expected.logprobs))
          << extension << " " << &harm - harms.data();
    }
  }
  EXPECT_THAT(notices, Contains(HasSubstr("was damaged, and they were read again")));
  notices.clear();
  EXPECT_EQ(TokensRead(text), 0);
  EXPECT_THAT(notices, IsEmpty());
}

TEST_F(SavedText, DamageFoundInTheMiddleOfAnAnswerIsMendedAndTheStreamGoesOn) {
  config.sampling.max_tokens = 24;
  const Answer expected = Fresh(text_);
  SetCaches("2 blocks");
  Context context = Engine(config, monitor).ReadText(text_);
  std::string streamed;
  const Answer answer = context.Ask("Who found the kettle?", [&](std::string_view piece) {
    for (int stripe = 1; streamed.empty() && stripe < 44; ++stripe) {
      if (stripe % 4 != 0) Flip(FileOf(".kv"), stripe * kRecordBytes);
    }
    streamed += piece;
  });
  EXPECT_TRUE(Identical(answer.logprobs, expected.logprobs));
  EXPECT_EQ(streamed, expected.text);
  EXPECT_THAT(notices, ::testing::ElementsAre(HasSubstr("the saved KV of 528 tokens")));
}

TEST_F(SavedText, RawPromptsAreKeptSharedAndMendedToo) {
  const std::vector<Request> prompts = {{Prose(300)}, {Prose(200) + Prose(150, 2)}};
  const auto cached = [&](const std::vector<Result>& expected) {
    std::vector<int64_t> tokens;
    for (const Result& result : Engine(config, monitor).GenerateAll(prompts)) {
      EXPECT_TRUE(Identical(result.answer.logprobs, expected[tokens.size()].answer.logprobs));
      tokens.push_back(result.answer.cached_tokens);
    }
    return tokens;
  };
  config.cache.persist = false;
  const std::vector<Result> fresh = Engine(config, monitor).GenerateAll(prompts);
  config.cache.persist = true;
  EXPECT_THAT(cached(fresh), ::testing::ElementsAre(0, 192));
  EXPECT_THAT(cached(fresh), ::testing::ElementsAre(272, 320));
  for (const fs::path& path : FilesIn("kv")) {
    if (path.extension() == ".kv") Flip(path, FileBytes(path) - 4096);
  }
  EXPECT_THAT(cached(fresh), ::testing::ElementsAre(272, 320));
  EXPECT_THAT(notices, Contains(HasSubstr("was damaged")));
}

TEST_F(SavedText, TheCapHoldsOverThreeTimesItsSizeAndTheLatestStays) {
  constexpr int64_t kCap = 600 << 10;
  config.Set("cache.disk", "600KiB");
  for (int seed = 1; seed <= 10; ++seed) {
    Ask(Prose(200, seed));
    EXPECT_LE(FolderBytes(config.cache.dir), kCap);
  }
  EXPECT_EQ(TokensRead(Prose(200, 10)), 0);
  EXPECT_EQ(TokensRead(Prose(200, 9)), 0);
  EXPECT_GT(TokensRead(Prose(200, 1)), 170);

  const int64_t before = FolderBytes(config.cache.dir);
  EXPECT_THAT([&] { Ask(text_); },
              Fails(ErrorCode::kDoesNotFit, "is to be kept", "600 KiB are allowed"));
  EXPECT_EQ(FolderBytes(config.cache.dir), before);
}

TEST_F(SavedText, WithoutPersistNothingIsLeftEvenAfterSpilling) {
  config.cache.persist = false;
  config.cache.dir = dir / "deep/er/cache";
  SetCaches("2 blocks");
  EXPECT_GT(Ask(text_).stats.disk_reads, 0);
  EXPECT_FALSE(fs::exists(dir / "deep"));
}

TEST_F(SavedText, ATemplateThatPrintsTheDateKeepsItsHitAtMidnight) {
  dir.Write(
      "model/chat_template.jinja",
      "{{ strftime_now('%d %b %Y') }}\n{% for m in messages %}{{ m.content }}\n{% endfor %}>");
  std::time_t now = 1'800'000'000;
  platform.now = [&] { return now; };
  const Answer first = Ask(Prose(200));
  now += 86'400;
  EXPECT_EQ(TokensRead(Prose(200)), 0);
  EXPECT_TRUE(Identical(last_.logprobs, first.logprobs));
  EXPECT_THAT(notices, ::testing::ElementsAre(HasSubstr("stays that of the text's first read")));
  EXPECT_TRUE(Identical(Ask(Prose(200, 2)).logprobs, Fresh(Prose(200, 2)).logprobs)) << "today's";
  EXPECT_FALSE(Identical(Fresh(Prose(200)).logprobs, first.logprobs));
}

}  // namespace
}  // namespace longhaul::testing
