// Saved runs: found, shared, cut to the cap, and safe from faults, kills and other users.
#include <gmock/gmock.h>
#include <sys/inotify.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <list>
#include <random>
#include <thread>

#include "tests/cache/cache_rig.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace longhaul::testing {
namespace {

namespace fs = std::filesystem;

// The most that a folder takes for so many stripes, in a few runs.
int64_t RoomFor(int64_t stripes) {
  return stripes * (kGeometry.record_bytes() + Ledger::EntryBytes(kGeometry.lanes)) + 8192;
}

std::string RandomText(std::mt19937& random) {
  std::string text(1 + random() % 14, 'a');
  for (char& letter : text) letter = random() % 5 == 0 ? 'b' : 'a';
  return text;
}

struct StoreDir {
  TempDir folder;
};

class Store : public ::testing::Test, public StoreDir, public CacheRig {
 protected:
  Store() : CacheRig(folder / "cache") {}

  const fs::path& dir() const { return disk.folder().dir(); }
  void SetCap(int64_t stripes) { disk.SetCapacity(RoomFor(stripes), RoomFor(stripes)); }
  RunName OnlyRun() const { return disk.folder().Runs().at(0).name; }
};

TEST_F(Store, WritesOnlyWhatNoEarlierTextBeganWith) {
  for (const auto& [text, fresh] : std::vector<std::pair<std::string, int>>{
           {"abcdef", 6}, {"abcdef", 0}, {"abc", 0}, {"abcdefgh", 2}, {"abXY", 2}, {"abXZ", 1}}) {
    faults->bytes_written = 0;
    EXPECT_TRUE(Holds(Save(text), text));
    EXPECT_EQ(faults->bytes_written, fresh * kGeometry.record_bytes()) << text;
  }
  EXPECT_EQ(disk.folder().Runs().size(), 3);
  CacheRig other(dir());
  for (const char* text : {"abcdefgh", "abXY", "abXZ"}) {
    const BlockTable table = other.Open(text);
    EXPECT_EQ(other.faults->reads, 0) << "opening reads no KV";
    EXPECT_EQ(table.sealed_stripes(), std::strlen(text));
    EXPECT_TRUE(other.Holds(table, text));
    other.faults->reads = 0;
  }
}

TEST_F(Store, IsPrivateToItsUser) {
  Save("abc");
  for (const fs::path& path : fs::recursive_directory_iterator(dir().parent_path())) {
    EXPECT_EQ(fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all),
              fs::perms::none)
        << path;
  }
}

TEST_F(Store, TheLeastRecentlyUsedGoesFirstAndLeavesWhatAnotherBeginsWith) {
  SetCap(20);
  Save("abcdefgh");
  Save("01234");
  Save("abXYZ");
  Save("01234");
  Save("QRSTUVW");
  EXPECT_EQ(SavedStripes("abcdefgh"), 2);
  EXPECT_EQ(SavedStripes("abXYZ"), 5);
  Save("qrstuvw");
  EXPECT_EQ(SavedStripes("abXYZ"), 0);
  EXPECT_EQ(SavedStripes("01234"), 5);
}

TEST_F(Store, WhatIsPinnedOrInUseStaysAndWhatCannotFitCostsNothing) {
  SetCap(20);
  Save("abcdefgh");
  pins[OnlyRun().id] = 6;
  Save("01234567");
  CacheRig other(dir());
  const BlockTable in_use = other.Open("01234");
  EXPECT_THAT([&] { Open("QRSTUVWXYZ"); }, Fails(ErrorCode::kDoesNotFit, "named or in use"));
  EXPECT_EQ(SavedStripes("abcdefgh") + SavedStripes("01234567"), 16);
  EXPECT_EQ(disk.folder().Runs().size(), 2);

  Save("QRSTUVWXY");
  EXPECT_EQ(SavedStripes("abcdefgh"), 6);
  EXPECT_EQ(SavedStripes("01234567"), 5);
  EXPECT_TRUE(other.Holds(in_use, "01234"));
  EXPECT_LE(FolderBytes(dir()), RoomFor(20));
}

TEST_F(Store, AnEditedTextMayTakeTheRoomOfItsOldEnd) {
  SetCap(12);
  Save("abcdefghijk");
  EXPECT_TRUE(Holds(Save("abcDEFGHIJK"), "abcDEFGHIJK"));
}

TEST_F(Store, ScratchCountsAgainstTheCapToo) {
  SetCap(12);
  Save("abcdefgh");
  BlockTable spilt(cache, kRetention);
  Write(spilt, "0123456789");
  EXPECT_EQ(SavedStripes("abcdefgh"), 0);
}

TEST_F(Store, ASecondReaderOfATextTakesWhatTheFirstHasWrittenAndGoesItsOwnWay) {
  BlockTable first = Open("abcdefgh");
  Write(first, "abcd");
  CacheRig other(dir());
  BlockTable second = other.Open("abcdefgh");
  EXPECT_EQ(second.sealed_stripes(), 3);
  Write(second, "abcdefgh");
  Write(first, "abcdefgh");
  EXPECT_TRUE(Holds(first, "abcdefgh"));
  EXPECT_TRUE(other.Holds(second, "abcdefgh"));
}

TEST_F(Store, ATruncatedFlippedOrMissingFileLosesOnlyWhatFollowsTheDamage) {
  const auto flip = [](const fs::path& path, int64_t offset) {
    const char byte = static_cast<char>(Slurp(path).at(offset) ^ 1);
    File::OpenToUpdate(path).WriteAt(offset, std::as_bytes(std::span(&byte, 1)));
  };
  const int64_t entry = Ledger::EntryBytes(kGeometry.lanes);
  const std::vector<std::pair<std::function<void(const RunName&)>, int>> cases = {
      {[](auto& run) { fs::resize_file(run.kv(), 5 * kGeometry.record_bytes() - 1); }, 4},
      {[&](auto& run) { fs::resize_file(run.ledger(), Ledger::kHeaderBytes + 3 * entry + 1); }, 3},
      {[&](auto& run) { flip(run.ledger(), Ledger::kHeaderBytes + 2 * entry + 9); }, 2},
      {[&](auto& run) { flip(run.ledger(), 20); }, 0},
      {[](auto& run) { fs::remove(run.kv()); }, 0},
      {[](auto& run) { fs::remove(run.ledger()); }, 0}};
  Save("abcdefgh");
  for (const auto& [damage, left] : cases) {
    damage(OnlyRun());
    EXPECT_EQ(SavedStripes("abcdefgh"), left);
    Save("abcdefgh");
    EXPECT_TRUE(Holds(Open("abcdefgh"), "abcdefgh"));
    ASSERT_EQ(disk.folder().Runs().size(), 1);
  }
  flip(OnlyRun().kv(), 6 * kGeometry.record_bytes());
  EXPECT_THROW(Holds(Open("abcdefgh"), "abcdefgh"), Corruption);
}

TEST_F(Store, AnUnknownVersionIsRefusedAndLeftAlone) {
  Save("abc");
  WriteFileAtomically(dir() / "format", "longhaul store 3\n");
  EXPECT_THAT([&] { Open("xyz"); }, Fails(ErrorCode::kBadInput, "format version 3", "cache.dir"));
  EXPECT_EQ(Slurp(dir() / "format"), "longhaul store 3\n");
  WriteFileAtomically(dir() / "format", "longh");
  EXPECT_EQ(SavedStripes("abc"), 3);
}

// The trivial model: any block that is handed over is its text's, and a text that was saved whole
// is all there for as long as it is open.
TEST_F(Store, AgreesWithATrivialModelUnderRandomFaults) {
  int failures = 0;
  int64_t found = 0;
  for (uint32_t seed = 1; seed <= 12; ++seed) {
    std::mt19937 random(seed);
    fs::remove_all(dir());
    CacheRig rig(dir(), 1 + seed % 6);
    rig.disk.SetCapacity(RoomFor(40), RoomFor(40));
    std::list<std::pair<std::string, BlockTable>> open;
    for (int step = 0; step < 50; ++step) {
      SCOPED_TRACE(::testing::Message() << "seed " << seed << ", step " << step);
      *rig.faults = {.shuffle_seed = seed};
      const auto fault = random() % 8;
      if (fault == 0) rig.faults->fail_read = random() % 12;
      if (fault == 1) rig.faults->corrupt_read = random() % 12;
      if (fault == 2) rig.faults->disk_full_after_bytes = random() % 80'000;
      try {
        const std::string text = RandomText(random);
        BlockTable table = rig.Open(text);
        found += table.sealed_stripes();
        Write(table, text);
        table.segment().Flush();
        open.emplace_back(text, std::move(table));
        ASSERT_TRUE(rig.Holds(open.back().second, text));
        BlockTable fork = open.front().second.Fork(1);
        Write(fork, open.front().first.substr(0, 1) + "xyzw");
        ASSERT_TRUE(rig.Holds(fork, open.front().first.substr(0, 1) + "xyzw"));
      } catch (const Error& error) {
        ASSERT_LE(fault, 2) << error.what();
        ++failures;
      }
      *rig.faults = {};
      while (open.size() > 1) open.pop_front();
      for (const auto& [text, table] : open) {
        ASSERT_EQ(rig.SavedStripes(text), text.size());
        ASSERT_TRUE(rig.Holds(table, text));
      }
      ASSERT_LE(FolderBytes(dir()), RoomFor(40));
    }
  }
  EXPECT_GT(failures, 60);
  EXPECT_GT(found, 1500);
}

TEST_F(Store, SeveralUsersAtOnceGetTheRightBlocksUnderOneCap) {
  std::vector<std::jthread> threads;
  for (uint32_t seed = 1; seed <= 3; ++seed) {
    threads.emplace_back([&, seed] {
      std::mt19937 random(seed);
      CacheRig rig(dir());
      rig.faults->shuffle_seed.reset();
      rig.disk.SetCapacity(RoomFor(60), RoomFor(60));
      for (int i = 0; i < 40; ++i) {
        const std::string text = RandomText(random);
        EXPECT_TRUE(rig.Holds(rig.Save(text), text));
        const File lock = rig.disk.folder().Lock();
        EXPECT_LE(FolderBytes(dir()), RoomFor(60));
      }
    });
  }
}

// A child saves texts that overlap and outgrow the cap, and tells of each stripe that is complete.
// It is killed some way into one of them, so also while making room, writing KV or writing a
// ledger.
TEST_F(Store, AKillAtAnyPointLeavesWhatWasCompleteAndTheRerunResumes) {
  const std::vector<std::string> texts = {"abcdefgh", "abcdefghijkl", "abcdXYZW", "0123456789"};
  SetCap(16);
  std::mt19937 random(1);
  int resumed = 0;
  for (int point = 0; point < 200; ++point) {
    SCOPED_TRACE(point);
    fs::remove_all(dir());
    std::array<int, 2> ends = {};
    ASSERT_EQ(pipe(ends.data()), 0);
    const pid_t child = fork();
    if (child == 0) {
      CacheRig rig(dir());
      rig.disk.SetCapacity(RoomFor(16), RoomFor(16));
      for (size_t which = 0; which < texts.size(); ++which) {
        const auto tell = [&](int64_t stripes) {
          const std::array<char, 2> news = {static_cast<char>(which), static_cast<char>(stripes)};
          if (write(ends[1], news.data(), 2) != 2) _exit(1);
        };
        tell(0);
        BlockTable table = rig.Open(texts[which]);
        while (table.sealed_stripes() < std::ssize(texts[which])) {
          Write(table, texts[which].substr(0, table.sealed_stripes() + 1));
          tell(table.sealed_stripes() - 1);
        }
      }
      pause();
    }
    close(ends[1]);
    std::array<char, 2> news = {};
    for (auto left = 1 + random() % 30; left > 0; --left)
      ASSERT_EQ(read(ends[0], news.data(), 2), 2);
    usleep(random() % 1500);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    while (read(ends[0], news.data(), 2) == 2) {
    }
    close(ends[0]);

    const std::string& text = texts[news[0]];
    const int64_t reach = SavedStripes(text);
    ASSERT_GE(reach, news[1]);
    ASSERT_LE(FolderBytes(dir()), RoomFor(16));
    faults->bytes_written = 0;
    ASSERT_TRUE(Holds(Save(text), text));
    ASSERT_EQ(faults->bytes_written, (std::ssize(text) - reach) * kGeometry.record_bytes());
    resumed += reach > 0 && reach < std::ssize(text) ? 1 : 0;
  }
  EXPECT_GT(resumed, 50);
}

TEST_F(Store, ARequestLooksAtNoRunButItsOwn) {
  for (const char* text : {"ab", "cd", "ef"}) Save(text);
  const int64_t bytes = disk.folder().Bytes();
  const File events(inotify_init1(IN_NONBLOCK), "inotify");
  inotify_add_watch(events.descriptor(), (dir() / "kv").c_str(), IN_OPEN);
  const std::string own = Save("gh").Block(0, 0).segment->file()->saved()->name.stem.filename();
  EXPECT_GT(disk.folder().Bytes(), bytes);
  alignas(inotify_event) std::array<char, 1 << 16> buffer = {};
  const ssize_t size = read(events.descriptor(), buffer.data(), buffer.size());
  ASSERT_GT(size, 0);
  for (ssize_t at = 0; at < size;) {
    const auto& event = *reinterpret_cast<const inotify_event*>(&buffer[at]);
    EXPECT_TRUE(event.len > 0 && std::string(event.name).starts_with(own));
    at += static_cast<ssize_t>(sizeof event + event.len);
  }
}

TEST_F(Store, WhatOthersAddAndRemoveIsSeen) {
  const auto bytes_on_disk = [&] { return FolderBytes(dir()); };
  Save("ab");
  CacheRig(dir()).Save("abcd");
  EXPECT_EQ(disk.folder().Bytes(), bytes_on_disk());
  CacheRig(dir()).Save("xy");
  fs::remove(disk.folder().Runs().front().name.kv());
  EXPECT_EQ(disk.folder().Bytes(), bytes_on_disk());
  fs::remove_all(dir());
  EXPECT_EQ(disk.folder().Bytes(), 0);
  CacheRig(dir()).Save("pq");
  faults->bytes_written = 0;
  Save("pq");
  EXPECT_EQ(faults->bytes_written, 0);
}

}  // namespace
}  // namespace longhaul::testing
