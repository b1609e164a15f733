// Named contexts and refreshing, through the public API.

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "engine/contexts/catalog.h"
#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class Named : public Rig {
 protected:
  Named() {
    config.cache.persist = true;
    for (int i = 0; i < 8; ++i) Put(fmt::format("{}.txt", i), Prose(300, i + 1) + "\n");
  }

  void Put(const std::string& name, const std::string& text) const {
    dir.Write("notes/" + name, text);
  }
  Context ReadAs(const std::string& name) {
    return Engine(config, monitor).ReadAs(name, {dir / "notes"});
  }
  Context Open(const std::string& name = "n") { return Engine(config, monitor).Open(name); }
  Context Refresh() { return Engine(config, monitor).Refresh("n"); }
  static int64_t ReadNow(const Context& context) {
    return context.tokens() - context.cached_tokens();
  }

  fs::path FileOfContext(const std::string& extension, const std::string& name = "n") const {
    for (const fs::path& path : FilesIn("contexts/" + name)) {
      if (path.extension() == extension) return path;
    }
    return {};
  }

  // Expects nothing to be read again, and the answer of a fresh read. Gives its tokens.
  int64_t OpenWhole(const std::string& name, int64_t reads_limit) {
    config.cache.persist = false;
    const Answer expected = Ask(Slurp(FileOfContext(".txt", name)));

    config.cache.persist = true;
    const std::shared_ptr<FileFaults> faults = UseFaultyDisk();
    const std::unique_ptr<Core> core = Start();
    const PinnedText context = ReadNamed(*core, PrepareOpen(core->store, name, false));
    EXPECT_EQ(context.cached_tokens, context.tokens());
    EXPECT_LT(faults->reads, reads_limit) << "the index is loaded, not made again";
    EXPECT_TRUE(Identical(longhaul::Ask(*core, context, "Who found the kettle?", {}, {}).logprobs,
                          expected.logprobs));
    return context.cached_tokens;
  }
};

TEST_F(Named, OpensWithoutItsFilesAndOutlastsTheCap) {
  const Answer expected = ReadAs("my café").Ask("Who?");
  fs::remove_all(dir / "notes");
  config.cache.disk = {Capacity::Unit::kBytes, FolderBytes(config.cache.dir) + (400 << 10)};
  for (int seed = 20; seed < 24; ++seed) Ask(Prose(300, seed));
  EXPECT_THAT([&] { Ask(Prose(600)); }, Fails(ErrorCode::kDoesNotFit, "named or in use"));

  Context context = Open("my café");
  EXPECT_EQ(ReadNow(context), 0);
  const Answer answer = context.Ask("Who?");
  EXPECT_TRUE(Identical(answer.logprobs, expected.logprobs));
  EXPECT_EQ(answer.sources.at(0).path, expected.sources.at(0).path);
  EXPECT_THAT(notices, Contains(HasSubstr("can't be checked against its files")));
  EXPECT_LE(FolderBytes(config.cache.dir), config.cache.disk.amount);
}

TEST_F(Named, AreListedAndRemovedWithoutTakingWhatAnotherHas) {
  EXPECT_THAT(ListContexts(config), IsEmpty());
  EXPECT_FALSE(fs::exists(config.cache.dir));
  const int64_t tokens = ReadAs("a").tokens();
  ReadAs("b");
  Ask(Prose(200, 30));
  const std::vector<SavedContext> listed = ListContexts(config);
  ASSERT_THAT(listed, ElementsAre(Field(&SavedContext::name, "a"), Field(&SavedContext::name, "b"),
                                  Field(&SavedContext::named, false)));
  EXPECT_EQ(listed[0].tokens, tokens);
  EXPECT_THAT(listed[0].models, ElementsAre(fs::canonical(config.model.path)));
  EXPECT_NEAR(listed[0].bytes + listed[2].bytes, FolderBytes(config.cache.dir), 8000);
  EXPECT_LT(std::chrono::abs(std::chrono::system_clock::now() - listed[0].last_use),
            std::chrono::hours(1));

  RemoveContext(config, "a");
  RemoveContext(config, listed[2].name);
  EXPECT_THAT(ListContexts(config), ElementsAre(Field(&SavedContext::name, "b")));
  EXPECT_EQ(ReadNow(Open("b")), 0);
  RemoveUnnamedContexts(config);
  EXPECT_EQ(ReadNow(Open("b")), 0);
  RemoveContext(config, "b");
  EXPECT_THAT(FilesIn("kv"), IsEmpty());
  EXPECT_THAT([&] { RemoveContext(config, "b"); },
              Fails(ErrorCode::kBadInput, "no context named \"b\""));
}

TEST_F(Named, ABadNameOrSettingIsRefusedBeforeReading) {
  for (const char* name : {"", "..", "../x", "a/b", "-f", "a\nb", "\xFF"}) {
    EXPECT_THAT([&] { ReadAs(name); }, Fails(ErrorCode::kBadInput, "can't name a context"));
    EXPECT_THAT([&] { RemoveContext(config, name); }, Fails(ErrorCode::kBadInput, "can't name"));
  }
  config.cache.persist = false;
  EXPECT_THAT([&] { ReadAs("n"); }, Fails(ErrorCode::kBadInput, "cache.persist"));
}

TEST_F(Named, OtherArithmeticReadsTheSavedTextAgainWithANotice) {
  ReadAs("n");
  config.attention.window_tokens = 48;
  EXPECT_EQ(Open().cached_tokens(), 0);
  EXPECT_THAT(notices,
              ElementsAre(HasSubstr("\"n\" was saved by another model, processor, setting")));
  EXPECT_EQ(ReadNow(Open()), 0);
}

TEST_F(Named, AnotherSettingLeavesTheFirstKvPinnedUntilARefresh) {
  ReadAs("n");
  const auto read_again = [&](const char* weights) {
    config.model.weights = weights;
    RemoveUnnamedContexts(config);
    return ReadNow(Open()) > 0;
  };
  EXPECT_TRUE(read_again("q8"));
  EXPECT_FALSE(read_again("auto"));
  EXPECT_TRUE(read_again("q8"));
  Refresh();
  EXPECT_FALSE(read_again("q8"));
}

TEST_F(Named, KvThatWasLostIsPinnedAgain) {
  ReadAs("n");
  fs::remove_all(config.cache.dir / "kv");
  EXPECT_GT(ReadNow(Open()), 0);
  RemoveUnnamedContexts(config);
  EXPECT_EQ(ReadNow(Open()), 0);
}

TEST_F(Named, WhatAnotherProcessDoesToANameDuringAReadStands) {
  const Config first = config;
  const fs::path other = dir.Write("other.txt", Prose(100, 50));
  for (const bool refreshes : {false, true}) {
    for (const bool removes : {false, true}) {
      config = first;
      monitor.on_progress = nullptr;
      ReadAs("n");
      RemoveUnnamedContexts(config);
      config.attention.window_tokens = 48;  // So that there is something to read.
      bool done = false;
      monitor.on_progress = [&](const Progress& progress) {
        if (progress.stage != Progress::Stage::kRead || std::exchange(done, true)) return;
        if (removes) return RemoveContext(first, "n");
        Engine(first, {.on_notice = [](auto) {}}).ReadAs("n", {other});
      };
      if (refreshes) {
        EXPECT_THAT([&] { Refresh(); }, Fails(ErrorCode::kBadInput, "another process"));
      } else {
        Open();
      }
      ASSERT_TRUE(done);
      EXPECT_EQ(FileOfContext(".txt").empty(), removes);
      EXPECT_TRUE(removes || Slurp(FileOfContext(".txt")) == Prose(100, 50));
    }
  }
}

TEST_F(Named, OpeningWritesNothing) {
  ReadAs("n");
  const auto written = fs::last_write_time(FileOfContext(""));
  const auto used = ListContexts(config).at(0).last_use;
  Open().Ask("Who?");
  EXPECT_EQ(fs::last_write_time(FileOfContext("")), written);
  EXPECT_GT(ListContexts(config).at(0).last_use, used);
}

TEST_F(Named, AWriteThatFailsLeavesTheOldContextOrNone) {
  ReadAs("n");
  const Catalog catalog(config.cache.dir);
  const std::string text = Prose(5000);
  const auto write_past_a_limit = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit = {4096, 4096};
    setrlimit(RLIMIT_FSIZE, &limit);
    int failures = 0;
    for (const char* name : {"n", "new"}) {
      try {
        catalog.Write(name, {.text_bytes = 5000}, text);
      } catch (const Error&) {
        ++failures;
      }
    }
    _exit(failures);
  };
  EXPECT_EXIT(write_past_a_limit(), ::testing::ExitedWithCode(2), "");
  EXPECT_THAT(ListContexts(config), ElementsAre(Field(&SavedContext::name, "n")));
  EXPECT_EQ(ReadNow(Open()), 0);
}

TEST_F(Named, RoomForAnAnswerIsTakenAsItIsUsedAndAnEvictionIsTold) {
  SetCaches("8 blocks");
  Ask(Prose(600, 20));
  const int64_t one = FolderBytes(config.cache.dir);
  config.cache.disk = {Capacity::Unit::kBytes, 6 * one};
  config.sampling.max_tokens = 2600;
  Context context = Engine(config, monitor).ReadText(Prose(600, 21), "second");
  context.Ask("Who?", {}, {SamplingSettings{.max_tokens = 5}});
  EXPECT_EQ(ListContexts(config).size(), 2);
  EXPECT_GT(FolderBytes(config.cache.dir), 2 * one - 8192);
  EXPECT_THAT(notices, IsEmpty());
  config.sampling.max_tokens = 5;
  Ask(Prose(2400, 22));
  EXPECT_THAT(notices, Contains(HasSubstr("saved KV was removed: that of text")));
}

TEST_F(Named, ADamagedTextComesFromItsFilesAndADamagedManifestSaysWhatToDo) {
  const Answer expected = ReadAs("n").Ask("Who?");
  fs::resize_file(FileOfContext(".txt"), 100);
  EXPECT_TRUE(Identical(Open().Ask("Who?").logprobs, expected.logprobs));
  EXPECT_THAT(notices, ElementsAre(HasSubstr("was damaged; its files replace it")));
  fs::resize_file(FileOfContext(""), 100);
  EXPECT_THAT([&] { Open(); },
              Fails(ErrorCode::kBadInput, "manifest is damaged", "under that name again"));
  EXPECT_EQ(ReadNow(ReadAs("n")), 0);
}

TEST_F(Named, NoticesAChangeAndRefreshesAtTheCostOfThatFile) {
  config.attention.reread_tokens = 64;
  Put("2.txt", Prose(150, 3) + "\nZQX 7.\n" + Prose(150, 4) + "\n");
  const Answer old = ReadAs("n").Ask("ZQX?");
  Put("2.txt", Prose(150, 3) + "\n\n\n\n\n\n\n\n\n\n\n\nZQX 8.\n" + Prose(150, 4) + "\n");
  EXPECT_TRUE(Identical(Open().Ask("ZQX?").logprobs, old.logprobs));
  const int64_t cost = 2 + std::ssize(std::string_view{"File: notes/2.txt\n"}) + 319;
  EXPECT_THAT(notices,
              ElementsAre(AllOf(HasSubstr("a file has changed: "), HasSubstr("2.txt"),
                                HasSubstr(fmt::format("would read about {} tokens", cost)))));

  Context refreshed = Refresh();
  EXPECT_NEAR(ReadNow(refreshed), cost, kBlockTokens);
  const Answer answer = refreshed.Ask("ZQX?");
  const std::string text = Slurp(dir / "notes/2.txt");
  const int64_t line = 1 + std::count(text.begin(), text.begin() + text.find("ZQX"), '\n');
  EXPECT_THAT(answer.sources, Contains(AllOf(Field(&Source::path, HasSubstr("2.txt")),
                                             Field(&Source::first_line, ::testing::Le(line)),
                                             Field(&Source::last_line, ::testing::Ge(line)))));
  notices.clear();
  EXPECT_TRUE(Identical(Open().Ask("ZQX?").logprobs, answer.logprobs));
  EXPECT_EQ(ReadNow(Refresh()), 0);
  EXPECT_THAT(notices, IsEmpty());
}

// With one layer a token's KV is its own, so two old versions of one length leave all else equal.
TEST_F(Named, NothingOfARetiredFileReachesAnAnswer) {
  Write({.layers = 1, .trained_tokens = 192});
  std::vector<std::vector<float>> logprobs;
  for (const char* old : {"ZQX 7. ", "who sold "}) {
    std::string text;
    while (text.size() < 300) text += old;
    Put("2.txt", text.substr(0, 300));
    ReadAs("n");
    Put("2.txt", "Gone.");
    Context context = Refresh();
    EXPECT_LT(ReadNow(context), 100);
    const Answer answer = context.Ask("who sold ZQX 7?");
    EXPECT_THAT(answer.sources, Not(Contains(AllOf(Field(&Source::path, HasSubstr("2.txt")),
                                                   Field(&Source::last_line, ::testing::Gt(1))))));
    logprobs.push_back(answer.logprobs);
    logprobs.push_back(context.Ask("ZQX?", {}, {.exact_attention = true}).logprobs);
  }
  EXPECT_TRUE(Identical(logprobs[0], logprobs[2]));
  EXPECT_TRUE(Identical(logprobs[1], logprobs[3]));
}

TEST_F(Named, ADeletedFileLeavesTheAnswersAndTheDiskWhereverItStood) {
  for (const char* place : {"00.txt", "3a.txt", "9.txt"}) {
    SCOPED_TRACE(place);
    Put(place, "The password is swordfish. " + Prose(200, 30));
    ReadAs("n");
    Put(place, "The password is swordfish. " + Prose(200, 31));
    Refresh();
    fs::remove(dir / "notes" / place);
    const Answer answer = Refresh().Ask("What is the password?");
    for (const fs::path& file : fs::recursive_directory_iterator(config.cache.dir)) {
      EXPECT_THAT(fs::is_directory(file) ? "" : Slurp(file), Not(HasSubstr("swordfish"))) << file;
    }
    // The store has the KV of the text that is left, and no more.
    int64_t stripes = 0;
    for (const longhaul::Run& run : StoreFolder(config.cache.dir).Runs()) stripes += run.stripes;
    Context fresh = Engine(config, monitor).Read({dir / "notes"});
    EXPECT_EQ(stripes, (fresh.tokens() + 6) / kBlockTokens);
    EXPECT_TRUE(Identical(answer.logprobs, fresh.Ask("What is the password?").logprobs));
  }
}

TEST_F(Named, ADeletedFileTakesItsCopiesUnderOtherSettingsAndNoOtherText) {
  // Every text then starts with the same stripes.
  dir.Write("model/chat_template.jinja",
            "Here are some forty bytes of a system prompt. {{ messages[0].content }}>");
  Engine(config, monitor).Read({dir / "notes"});
  Put("2.txt", Prose(300, 30));
  ReadAs("n");
  config.model.weights = "q8";
  Ask(Prose(300, 40));
  Ask(Prose(300, 41));
  Open();
  config.model.weights = "auto";
  fs::remove(dir / "notes/5.txt");
  Refresh();
  EXPECT_THAT(notices, Contains(::testing::EndsWith("was removed, with any unnamed copy")));
  EXPECT_THAT(ListContexts(config),
              ElementsAre(Field(&SavedContext::name, "n"), Field(&SavedContext::source, "text"),
                          Field(&SavedContext::source, "text")));
  config.model.weights = "q8";
  for (const int seed : {40, 41})
    EXPECT_EQ(ReadNow(Engine(config, monitor).ReadText(Prose(300, seed))), 0);
}

TEST_F(Named, ADeletedFileThatAnotherNameHasIsSaidToStay) {
  ReadAs("n");
  ReadAs("m");
  fs::remove(dir / "notes/5.txt");
  Refresh();
  EXPECT_THAT(notices, Contains(HasSubstr("except what another name")));
  EXPECT_EQ(ReadNow(Open("m")), 0);
}

TEST_F(Named, AChangeWithinTheSinkIsAFreshReadAndOnePastItIsNot) {
  config.attention.sink_tokens = 64;
  ReadAs("n");
  Put("0.txt", Prose(300, 1) + "More.\n");
  EXPECT_LT(ReadNow(Refresh()), 400);
  EXPECT_THAT(notices, Contains(HasSubstr("old versions of changed files")));
  Put("0.txt", "X" + Prose(300, 1));
  EXPECT_GT(ReadNow(Refresh()), 2000);
}

TEST_F(Named, AFolderThatHasChangedIsToldWhatARefreshWouldCost) {
  Engine(config, monitor).Read({dir / "notes"});
  EXPECT_THAT(notices, IsEmpty());
  Put("1.txt", "X" + Prose(299, 2) + "\n");
  Engine(config, monitor).Read({dir / "notes"});
  EXPECT_THAT(notices, Contains(AllOf(HasSubstr("--name NAME --refresh"),
                                      ::testing::ContainsRegex("about 3[0-9][0-9] tokens"))));
}

TEST_F(Named, APlanKnowsWhatIsSaved) {
  const Plan cold = PlanForFiles(config, {dir / "notes"});
  EXPECT_EQ(cold.saved_tokens, 0);
  ReadAs("n");
  const Plan warm = PlanForFiles(config, {dir / "notes"});
  EXPECT_EQ(warm.saved_tokens, warm.tokens);
  EXPECT_EQ(warm.read_s, 0);
  Put("4.txt", "X");
  EXPECT_NEAR(PlanForFiles(config, {dir / "notes"}).saved_tokens, 0.5 * cold.tokens, 50);
  config.attention.window_tokens = 48;
  EXPECT_EQ(PlanForFiles(config, {dir / "notes"}).saved_tokens, 0);
}

TEST_F(Named, ARefreshThatWouldSaveLittleOrRetireMuchIsAFreshRead) {
  const auto expect_fresh = [&] {
    const Answer refreshed = Refresh().Ask("Who?");
    EXPECT_TRUE(Identical(refreshed.logprobs,
                          Engine(config, monitor).Read({dir / "notes"}).Ask("Who?").logprobs));
  };
  ReadAs("n");
  Put("7.txt", Prose(300, 40));
  Put("8.txt", Prose(100, 41));
  expect_fresh();
  for (int i = 0; i < 6; ++i) fs::remove(dir / fmt::format("notes/{}.txt", i));
  expect_fresh();
}

TEST_F(Named, EnginesOnSeveralThreadsShareOneFolder) {
  config.cache.persist = false;
  const Answer expected = Engine(config, monitor).Read({dir / "notes"}).Ask("Who?");
  config.cache.persist = true;
  config.cache.io = "threads";
  SetCaches("8 blocks");
  std::vector<std::jthread> threads;
  for (const char* name : {"a", "b", "a"}) {
    threads.emplace_back([&, name] {
      Context context = Engine(config, {.on_notice = [](auto) {}}).ReadAs(name, {dir / "notes"});
      EXPECT_TRUE(Identical(context.Ask("Who?").logprobs, expected.logprobs));
      EXPECT_THAT(ListContexts(config), Contains(Field(&SavedContext::name, name)));
    });
  }
}

// The store was written with this model and these settings, and must never change. Its second text
// starts as its first does, so one run has a parent.
TEST_F(Named, AStoreOfVersionOneOpensWhole) {
  Write({.layers = 1, .heads = 2, .kv_heads = 1, .head_dim = 64, .trained_tokens = 192});
  config.model.isa = "portable";
  fs::copy("tests/engine/saved/data/store-1", config.cache.dir, fs::copy_options::recursive);
  EXPECT_THAT(ListContexts(config), ElementsAre(Field(&SavedContext::name, "first"),
                                                Field(&SavedContext::name, "second")));
  for (const std::string name : {"first", "second"}) {
    EXPECT_EQ(OpenWhole(name, 4), Slurp(FileOfContext(".txt", name)).size());
  }
  EXPECT_THAT(notices, IsEmpty());
}

// The same holds for this one. One lane of two is far, and the second run starts at a checkpoint.
TEST_F(Named, AStoreOfVersionTwoOpensWholeWithTheSettingsThatItKept) {
  Write({.heads = 2, .kv_heads = 1, .head_dim = 64, .trained_tokens = 192});
  config.model.isa = "portable";
  config.attention.far_heads = "copy";
  fs::copy("tests/engine/saved/data/store-2", config.cache.dir, fs::copy_options::recursive);
  for (const std::string name : {"first", "second"}) {
    const Config kept = ConfigOfContext({.cache = config.cache}, name);
    EXPECT_EQ(kept.attention.window_tokens, config.attention.window_tokens);
    OpenWhole(name, 2 * kIndexPageBlocks);  // Its last page of index is made again.
  }
  EXPECT_THAT(notices, IsEmpty());
}

}  // namespace
}  // namespace longhaul::testing
