// How a path is spelled shows in sources, and never in what the model reads.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "engine/contexts/named.h"
#include "engine/documents/document.h"
#include "tests/engine/rig.h"

namespace longhaul::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

class Spelling : public Rig {
 protected:
  Spelling() {
    config.cache.persist = true;
    for (int i = 0; i < kFiles; ++i) dir.Write(fmt::format("notes/{}.txt", i), TextOf(i));
    fs::create_directory(dir / "other");
    fs::create_directory_symlink(dir / "notes", dir / "link");
    fs::current_path(dir.path());
  }
  ~Spelling() override {
    std::error_code ignored;
    fs::current_path(start, ignored);
  }

  static std::string TextOf(int number) { return Prose(300, number + 1) + "\n"; }
  static std::string Text(const std::vector<fs::path>& paths) {
    return Document::Load(paths, nullptr).text();
  }

  static constexpr int kFiles = 8;
  const fs::path start = fs::current_path();
};

TEST_F(Spelling, AFolderIsReadAndSavedOnceHoweverItIsSpelled) {
  Engine engine(config, monitor);
  const Answer first = engine.Read({"notes"}).Ask("Who?");
  const auto expect_saved = [&](const fs::path& folder) {
    SCOPED_TRACE(folder);
    Context context = Engine(config, monitor).Read({folder});
    EXPECT_EQ(context.cached_tokens(), context.tokens());
    const Answer answer = context.Ask("Who?");
    EXPECT_TRUE(Identical(answer.logprobs, first.logprobs));
    EXPECT_THAT(answer.sources,
                AllOf(Not(IsEmpty()), Each(Field(&Source::path, StartsWith(folder.string())))));
    for (const Source& source : answer.sources) EXPECT_TRUE(fs::is_regular_file(source.path));
  };
  for (const char* folder : {"./notes", "notes/", "notes//.", "other/../notes", "link", "link/"}) {
    expect_saved(folder);
  }
  expect_saved(dir / "notes");
  fs::current_path("notes");
  expect_saved(".");
  EXPECT_EQ(ListContexts(config).size(), 1);
}

TEST_F(Spelling, LabelsStartFromTheNearestFolderThatHoldsAllThatWasAskedFor) {
  dir.Write("home/notes/a.txt", "1");
  dir.Write("home/notes/b.txt", "2");
  dir.Write("work/notes/a.txt", "3");
  EXPECT_EQ(Text({"./work/notes/"}), "File: notes/a.txt\n3");
  EXPECT_EQ(Text({dir / "home/notes/a.txt", "home/./notes/b.txt"}),
            "File: a.txt\n1\n\nFile: b.txt\n2");
  EXPECT_EQ(Text({"./home/notes", dir / "work/notes"}),
            "File: home/notes/a.txt\n1\n\nFile: home/notes/b.txt\n2\n\nFile: work/notes/a.txt\n3");
}

TEST_F(Spelling, PassagesOfSeveralPathsHaveTheSameTitles) {
  config.attention.reread_tokens = 256;
  dir.Write("other/a.txt", "ZQX 7.\n" + TextOf(9));
  Engine engine(config, monitor);
  const Answer plain = engine.Read({"other", "notes"}).Ask("ZQX?");
  EXPECT_TRUE(
      Identical(engine.Read({dir / "other", "./link"}).Ask("ZQX?").logprobs, plain.logprobs));
}

TEST_F(Spelling, FilesAddedToAChatAreLabelledAlikeAndStayApart) {
  dir.Write("home/a.txt", "1");
  dir.Write("work/a.txt", "2");
  Document document;
  document.Extend(Document::Load({dir / "home/a.txt"}, nullptr));
  document.Extend(Document::Load({"work/a.txt"}, nullptr));
  document.Extend(Document::Load({"./work/"}, nullptr));
  EXPECT_THAT(document.text(), StartsWith("File: a.txt\n1\n\nFile: work/a.txt\n2\n\n"));
  EXPECT_EQ(document.files().at(0).path, dir / "home/a.txt");
}

TEST_F(Spelling, ANameThatWasSavedWithItsPathsAsLabelsOpensAndRefreshes) {
  for (const fs::path& folder : {fs::path("./notes"), fs::path("link/"), dir / "notes"}) {
    SCOPED_TRACE(folder);
    dir.Write("notes/2.txt", TextOf(2));
    Document saved;
    for (int i = 0; i < kFiles; ++i) saved.Append(folder / fmt::format("{}.txt", i), TextOf(i));
    {
      const std::unique_ptr<Core> core = Start();
      ReadNamed(*core, PrepareRead(core->store, "n", saved, {folder}));
    }
    notices.clear();

    Engine engine(config, monitor);
    for (const bool refresh : {false, true}) {
      const Context context = refresh ? engine.Refresh("n") : engine.Open("n");
      EXPECT_EQ(context.cached_tokens(), context.tokens());
    }
    EXPECT_THAT(notices, IsEmpty());

    dir.Write("notes/2.txt", TextOf(20));
    engine.Open("n");
    EXPECT_THAT(notices,
                ElementsAre(HasSubstr("a file has changed: " + (folder / "2.txt").string())));
    const Context refreshed = engine.Refresh("n");
    EXPECT_LT(refreshed.tokens() - refreshed.cached_tokens(), 400);
    EXPECT_EQ(LoadNamedText(Start()->store, "n").document.text(),
              saved.text() + "\nFile: notes/2.txt\n" + TextOf(20));
  }
}

}  // namespace
}  // namespace longhaul::testing
