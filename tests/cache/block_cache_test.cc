// Blocks in memory, and those that spill to scratch files.
#include <gtest/gtest.h>

#include <random>
#include <string>

#include "tests/cache/cache_rig.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace longhaul::testing {
namespace {

namespace fs = std::filesystem;

struct Folder {
  TempDir dir;
};

class BlockCacheTest : public ::testing::Test, public Folder, public CacheRig {
 protected:
  BlockCacheTest() : CacheRig(dir / "cache") {}

  BlockTable Written(int64_t stripes) {
    BlockTable table(cache, kRetention);
    Write(table, std::string(stripes, 'a'));
    return table;
  }

  static std::string Expected(int64_t stripe, int64_t lane) {
    return Contents(NamesOf(std::string(stripe + 1, 'a')).back(), lane);
  }
};

TEST_F(BlockCacheTest, LeavesTheDiskAloneWhileEverythingFits) {
  SetCapacity(1000);
  const BlockTable table = Written(30);
  EXPECT_EQ(Read(table, 7, 1), Expected(7, 1));
  EXPECT_FALSE(fs::exists(dir / "cache"));
  EXPECT_LT(device.peak_bytes, 200 * kGeometry.slot_bytes());
}

TEST_F(BlockCacheTest, GrowsToItsCapThenEvictsAndWritesEachBlockOnce) {
  SetCapacity(7);
  const BlockTable table = Written(40);
  std::mt19937 random(1);
  for (int i = 0; i < 300; ++i) {
    const auto stripe = static_cast<int64_t>(random() % 40);
    ASSERT_EQ(Read(table, stripe, i % 3), Expected(stripe, i % 3));
  }
  EXPECT_LE(device.peak_bytes, (kReserve + 7) * kGeometry.slot_bytes());
  EXPECT_EQ(faults->bytes_written, 40 * kGeometry.record_bytes());
  EXPECT_TRUE(fs::is_empty(dir / "cache/kv"));
}

TEST_F(BlockCacheTest, EvictsTheLeastRecentlyUsedBlock) {
  SetCapacity(3);
  const BlockTable table = Written(20);
  for (const int64_t stripe : {1, 2, 3, 1, 4}) Read(table, stripe, 0);
  const int64_t misses = cache.counters().misses;
  for (const int64_t stripe : {1, 3, 4}) Read(table, stripe, 0);
  EXPECT_EQ(cache.counters().misses, misses);
  Read(table, 2, 0);
  EXPECT_EQ(cache.counters().misses, misses + 1);
}

TEST_F(BlockCacheTest, AWaveTakesNoMoreThanTheCapacity) {
  SetCapacity(4);
  const BlockTable table = Written(20);
  Wave wave(cache);
  int64_t taken = 0;
  while (wave.Add(table.Block(1 + taken, 0))) ++taken;
  EXPECT_EQ(taken, 4);
}

TEST_F(BlockCacheTest, ForksShareTheirPrefixAndOutliveTheirParent) {
  SetCapacity(2);
  auto parent = std::make_unique<BlockTable>(Written(12));
  BlockTable left = parent->Fork(12);
  BlockTable right = parent->Fork(5);
  parent.reset();
  const std::string left_text = std::string(12, 'a') + std::string(9, 'l');
  const std::string right_text = std::string(5, 'a') + std::string(9, 'r');
  Write(left, left_text);
  Write(right, right_text);
  EXPECT_TRUE(Holds(left, left_text));
  EXPECT_TRUE(Holds(right, right_text));
}

TEST_F(BlockCacheTest, AFailedAllocationMakesASmallerCache) {
  SetCapacity(1000);
  device.first_failure = 2;
  device.failures = 1;
  const BlockTable table = Written(40);
  EXPECT_EQ(Read(table, 3, 0), Expected(3, 0));
  EXPECT_EQ(cache.peak_bytes(), 32 * kGeometry.slot_bytes());
  EXPECT_THAT(notices, ::testing::ElementsAre(::testing::HasSubstr("stays at 128 KiB")));
}

TEST_F(BlockCacheTest, AFailedOrCorruptReadIsAnErrorAndLeavesNoBadBlockBehind) {
  SetCapacity(4);
  const BlockTable table = Written(20);
  faults->fail_read = faults->reads;
  EXPECT_THAT([&] { Read(table, 3, 0); }, Fails(ErrorCode::kIo));
  EXPECT_EQ(Read(table, 3, 0), Expected(3, 0));
  faults->corrupt_read = faults->reads;
  EXPECT_THAT([&] { Read(table, 4, 0); }, Fails(ErrorCode::kIo, "is not what was written"));
  EXPECT_EQ(Read(table, 4, 0), Expected(4, 0));
}

TEST_F(BlockCacheTest, TheDiskCapHolds) {
  SetCapacity(1);
  disk.SetCapacity(10 * kGeometry.record_bytes() + 100, 0);
  EXPECT_THAT([&] { Written(20); },
              Fails(ErrorCode::kDoesNotFit, "cache.disk", dir.path().string()));
  EXPECT_EQ(faults->bytes_written, 10 * kGeometry.record_bytes());
}

}  // namespace
}  // namespace longhaul::testing
