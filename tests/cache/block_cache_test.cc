// The cache with no model: a block's bytes are a function of who wrote it and where.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <string>

#include "cache/sequence.h"
#include "cache/wave.h"
#include "tests/io/faulty_file.h"
#include "tests/support/errors.h"
#include "tests/support/faulty_device.h"
#include "tests/support/files.h"

namespace longhaul::testing {
namespace {

namespace fs = std::filesystem;

constexpr Geometry kGeometry = {.lanes = 3, .block_tokens = 16, .block_bytes = 1024};
constexpr Retention kRetention = {.sink_stripes = 1, .window_stripes = 2};
constexpr int64_t kReserve = 5 * kGeometry.lanes;

std::string Contents(char writer, int64_t stripe, int64_t lane) {
  std::string bytes = std::to_string(stripe) + "/" + std::to_string(lane);
  bytes.resize(kGeometry.block_bytes, writer);
  return bytes;
}

class BlockCacheTest : public ::testing::Test {
 protected:
  BlockCacheTest() {
    faults->shuffle_seed = 1;
    disk.set_capacity_bytes(1 << 30);
  }

  void SetCapacity(int64_t blocks) { cache.SetLimits(kReserve + blocks, blocks, true); }

  static void Write(Sequence& sequence, int64_t stripes, char writer) {
    for (int64_t i = 0; i < stripes; ++i) {
      const int64_t stripe = sequence.sealed_stripes();
      sequence.Prepare(kGeometry.block_tokens);
      for (int64_t lane = 0; lane < kGeometry.lanes; ++lane) {
        std::memcpy(sequence.Data(stripe, lane), Contents(writer, stripe, lane).data(),
                    kGeometry.block_bytes);
      }
      sequence.Commit(kGeometry.block_tokens);
    }
    sequence.Park();
  }

  Sequence Written(int64_t stripes) {
    Sequence sequence(cache, kRetention);
    Write(sequence, stripes, 'a');
    return sequence;
  }

  std::string Read(const Sequence& sequence, int64_t stripe, int64_t lane) {
    Wave wave(cache);
    EXPECT_TRUE(wave.Add(sequence.Block(stripe, lane)));
    wave.Start();
    wave.Wait();
    return {reinterpret_cast<const char*>(sequence.Data(stripe, lane)), kGeometry.block_bytes};
  }

  // Leaves what an interrupted read leaves.
  void Abandon(uint64_t name, int64_t stripes) {
    Sequence sequence(cache, kRetention);
    sequence.segment().set_file(disk.OpenNamed(name, stripes));
    Write(sequence, stripes, 'a');
    sequence.segment().WriteBehind();
  }

  int64_t Recoverable(uint64_t name) {
    Sequence sequence(cache, kRetention);
    sequence.segment().set_file(disk.OpenNamed(name, 0));
    while (sequence.Recover()) {
      const int64_t stripe = sequence.sealed_stripes() - 1;
      EXPECT_EQ(Read(sequence, stripe, 2), Contents('a', stripe, 2));
    }
    return sequence.sealed_stripes();
  }

  fs::path FileOf(int name) const {
    return dir / ("kv/000000000000000" + std::to_string(name) + ".kv");
  }

  TempDir dir;
  FaultyDevice device;
  std::shared_ptr<FileFaults> faults = std::make_shared<FileFaults>();
  std::vector<std::string> notices;
  NoticeFn notice = [this](const std::string& text) { notices.push_back(text); };
  DiskStore disk{device, kGeometry, dir / "kv",
                 [this](const fs::path& path) {
                   return std::make_unique<FaultyFile>(
                       OpenAsyncFile(path, IoMethod::kAuto, [](auto&) {}), faults);
                 },
                 notice};
  BlockCache cache{device, kGeometry, disk, notice};
};

TEST_F(BlockCacheTest, LeavesTheDiskAloneWhileEverythingFits) {
  SetCapacity(1000);
  const Sequence sequence = Written(30);
  EXPECT_EQ(Read(sequence, 7, 1), Contents('a', 7, 1));
  EXPECT_FALSE(fs::exists(dir / "kv"));
  EXPECT_LT(device.peak_bytes, 200 * kGeometry.slot_bytes());
}

TEST_F(BlockCacheTest, GrowsToItsCapThenEvictsAndWritesEachBlockOnce) {
  SetCapacity(7);
  const Sequence sequence = Written(40);
  std::mt19937 random(1);
  for (int i = 0; i < 300; ++i) {
    const auto stripe = static_cast<int64_t>(random() % 40);
    ASSERT_EQ(Read(sequence, stripe, i % 3), Contents('a', stripe, i % 3));
  }
  EXPECT_LE(device.peak_bytes, (kReserve + 7) * kGeometry.slot_bytes() + kGeometry.record_bytes());
  EXPECT_EQ(faults->bytes_written, 40 * kGeometry.record_bytes());
  EXPECT_TRUE(fs::is_empty(dir / "kv"));
}

TEST_F(BlockCacheTest, EvictsTheLeastRecentlyUsedBlock) {
  SetCapacity(3);
  const Sequence sequence = Written(20);
  for (const int64_t stripe : {1, 2, 3, 1, 4}) Read(sequence, stripe, 0);
  const int64_t misses = cache.counters().misses;
  for (const int64_t stripe : {1, 3, 4}) Read(sequence, stripe, 0);
  EXPECT_EQ(cache.counters().misses, misses);
  Read(sequence, 2, 0);
  EXPECT_EQ(cache.counters().misses, misses + 1);
}

TEST_F(BlockCacheTest, AWaveTakesNoMoreThanTheCapacity) {
  SetCapacity(4);
  const Sequence sequence = Written(20);
  Wave wave(cache);
  int64_t taken = 0;
  while (wave.Add(sequence.Block(1 + taken, 0))) ++taken;
  EXPECT_EQ(taken, 4);
}

TEST_F(BlockCacheTest, ForksShareTheirPrefixAndOutliveTheirParent) {
  SetCapacity(2);
  auto parent = std::make_unique<Sequence>(Written(12));
  Sequence left = parent->Fork(12);
  Sequence right = parent->Fork(5);
  parent.reset();
  Write(left, 9, 'l');
  Write(right, 9, 'r');
  for (int64_t stripe = 0; stripe < 14; ++stripe) {
    EXPECT_EQ(Read(left, stripe, 1), Contents(stripe < 12 ? 'a' : 'l', stripe, 1));
    EXPECT_EQ(Read(right, stripe, 1), Contents(stripe < 5 ? 'a' : 'r', stripe, 1));
  }
}

TEST_F(BlockCacheTest, AFailedAllocationMakesASmallerCache) {
  SetCapacity(1000);
  device.first_failure = 2;
  device.failures = 1;
  const Sequence sequence = Written(40);
  EXPECT_EQ(Read(sequence, 3, 0), Contents('a', 3, 0));
  EXPECT_EQ(cache.peak_bytes(), 32 * kGeometry.slot_bytes());
  EXPECT_THAT(notices, ::testing::ElementsAre(::testing::HasSubstr("stays at 128 KiB")));
}

TEST_F(BlockCacheTest, AFailedOrCorruptReadIsAnErrorAndLeavesNoBadBlockBehind) {
  SetCapacity(4);
  const Sequence sequence = Written(20);
  faults->fail_read = faults->reads;
  EXPECT_THAT([&] { Read(sequence, 3, 0); }, Fails(ErrorCode::kIo));
  EXPECT_EQ(Read(sequence, 3, 0), Contents('a', 3, 0));
  faults->corrupt_read = faults->reads;
  EXPECT_THAT([&] { Read(sequence, 4, 0); }, Fails(ErrorCode::kIo, "is not what was written"));
  EXPECT_EQ(Read(sequence, 4, 0), Contents('a', 4, 0));
}

TEST_F(BlockCacheTest, TheDiskCapHolds) {
  SetCapacity(1);
  disk.set_capacity_bytes(10 * kGeometry.record_bytes());
  EXPECT_THAT([&] { Written(20); },
              Fails(ErrorCode::kDoesNotFit, "cache.disk", dir.path().string()));
  EXPECT_EQ(faults->bytes_written, 10 * kGeometry.record_bytes());
}

TEST_F(BlockCacheTest, AnUnfinishedFileIsRecoveredUpToItsFirstDamage) {
  SetCapacity(4);
  Abandon(1, 9);
  EXPECT_EQ(Recoverable(1), 9);
  fs::resize_file(FileOf(1), 8 * kGeometry.record_bytes() - 1);
  EXPECT_EQ(Recoverable(1), 7);
  File::OpenToUpdate(FileOf(1)).WriteAt(4 * kGeometry.record_bytes() + 500,
                                        std::as_bytes(std::span("x")));
  EXPECT_EQ(Recoverable(1), 4);
  fs::copy_file(FileOf(1), FileOf(2));
  EXPECT_EQ(Recoverable(2), 0);
}

TEST_F(BlockCacheTest, LeftoversGoWhenOldOrInTheWayButNotWhileInUse) {
  SetCapacity(4);
  for (const int name : {1, 2, 3, 4}) Abandon(name, 5);
  const auto in_use = disk.OpenNamed(2, 5);
  for (const int name : {1, 2, 3}) {
    fs::last_write_time(FileOf(name),
                        fs::file_time_type::clock::now() - std::chrono::days(10 - 2 * name));
  }
  disk.OpenNamed(5, 5);
  EXPECT_FALSE(fs::exists(FileOf(1)));
  EXPECT_TRUE(fs::exists(FileOf(3)));
  disk.set_capacity_bytes(15 * kGeometry.record_bytes());
  disk.OpenNamed(5, 5);
  EXPECT_TRUE(fs::exists(FileOf(2)));
  EXPECT_FALSE(fs::exists(FileOf(3)));
  EXPECT_TRUE(fs::exists(FileOf(4)));
  EXPECT_EQ(notices.size(), 2);
}

TEST_F(BlockCacheTest, TwoReadersOfOneTextDoNotShareAFile) {
  SetCapacity(1);
  Sequence first(cache, kRetention);
  Sequence second(cache, kRetention);
  first.segment().set_file(disk.OpenNamed(1, 8));
  second.segment().set_file(disk.OpenNamed(1, 8));
  Write(first, 8, 'a');
  Write(second, 8, 'b');
  EXPECT_EQ(Read(first, 2, 0), Contents('a', 2, 0));
  EXPECT_EQ(Read(second, 2, 0), Contents('b', 2, 0));
}

}  // namespace
}  // namespace longhaul::testing
