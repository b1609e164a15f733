#include "io/system.h"

#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mman.h>

#include <string>
#include <thread>

#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/scoped_variable.h"

namespace longhaul::testing {
namespace {

constexpr int64_t kMib = int64_t{1} << 20;
constexpr int64_t kGib = int64_t{1} << 30;

// A host with 256 GiB available.
class System : public ::testing::Test {
 protected:
  System() { root_.Write("proc/meminfo", "MemFree: 1024 kB\nMemAvailable:   268435456 kB\n"); }

  void JoinV2(const std::string& group) {
    root_.Write("proc/self/cgroup", "0::" + group + "\n");
    root_.Write("proc/self/mountinfo",
                "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n");
  }

  // As in Docker, where each mount shows only the container's own group.
  void JoinV1() {
    root_.Write("proc/self/cgroup", "5:cpu,cpuacct:/docker/f00\n4:memory:/docker/f00/job\n");
    root_.Write("proc/self/mountinfo",
                "31 22 0:27 /docker/f00 /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
                "32 22 0:28 /docker/f00 /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n");
  }

  void Set(const std::string& file, const std::string& text) {
    root_.Write("sys/fs/cgroup/" + file, text + "\n");
  }
  void Set(const std::string& file, int64_t value) { Set(file, std::to_string(value)); }
  int64_t Available() const { return AvailableMemoryBytes(root_.path()); }

  TempDir root_;
};

TEST_F(System, WithoutLimitsTheHostDecides) {
  EXPECT_EQ(Available(), 256 * kGib);
  JoinV2("/");
  Set("memory.max", "max");
  EXPECT_EQ(Available(), 256 * kGib);
}

TEST_F(System, ACgroupLimitOf2GibWinsOnA256GibHost) {
  JoinV2("/");
  Set("memory.max", 2 * kGib);
  EXPECT_EQ(Available(), 2 * kGib);
  Set("memory.high", kGib);
  EXPECT_EQ(Available(), kGib);
}

TEST_F(System, ThePageCacheCountsAsFreeButSharedMemoryDoesNot) {
  JoinV2("/job");
  Set("job/memory.max", 2 * kGib);
  Set("job/memory.current", 2000 * kMib);
  Set("job/memory.stat",
      "file 1992294400\nshmem 419430400\ninactive_file 1048576000\n"
      "active_file 524288000");
  EXPECT_EQ(Available(), 2 * kGib - 500 * kMib);
}

TEST_F(System, AFullerAncestorWinsAndNeverGoesBelowZero) {
  JoinV2("/user.slice/a:b.scope");
  Set("user.slice/a:b.scope/memory.max", 4 * kGib);
  EXPECT_EQ(Available(), 4 * kGib);
  Set("user.slice/memory.max", 8 * kGib);
  Set("user.slice/memory.current", 7 * kGib);
  EXPECT_EQ(Available(), kGib);
  Set("user.slice/memory.current", 9 * kGib);
  EXPECT_EQ(Available(), 0);
}

TEST_F(System, Version1LimitsAreFoundBelowAContainersMount) {
  JoinV1();
  Set("memory/memory.limit_in_bytes", "9223372036854771712");
  Set("memory/job/memory.limit_in_bytes", 2 * kGib);
  Set("memory/job/memory.usage_in_bytes", kGib);
  Set("memory/job/memory.stat", "inactive_file 1\ntotal_inactive_file 1048576");
  EXPECT_EQ(Available(), kGib + kMib);
}

TEST_F(System, ResourceLimitsCountWhatIsInUse) {
  root_.Write("proc/self/status", "VmSize:\t 1048576 kB\nVmData:\t    1024 kB\n");
  root_.Write("proc/self/limits",
              "Max data size             unlimited            unlimited            bytes\n"
              "Max address space         4294967296           unlimited            bytes\n");
  EXPECT_EQ(Available(), 3 * kGib);
  root_.Write("proc/self/limits", "Max data size             1073741824  unlimited  bytes\n");
  EXPECT_EQ(Available(), kGib - kMib);
}

TEST_F(System, ACpuQuotaIsRoundedUp) {
  const int cores = UsableCores(root_.path());
  JoinV2("/job");
  Set("job/cpu.max", "max 100000");
  EXPECT_EQ(UsableCores(root_.path()), cores);
  Set("job/cpu.max", "150000 100000");
  EXPECT_EQ(UsableCores(root_.path()), std::min(cores, 2));
  Set("cpu.max", "5000 100000");
  EXPECT_EQ(UsableCores(root_.path()), 1);

  JoinV1();
  Set("cpu/cpu.cfs_period_us", 100000);
  Set("cpu/cpu.cfs_quota_us", -1);
  EXPECT_EQ(UsableCores(root_.path()), cores);
  Set("cpu/cpu.cfs_quota_us", 100000);
  EXPECT_EQ(UsableCores(root_.path()), 1);
}

TEST_F(System, AffinityLimitsTheCores) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(UsableCores(), 1);
  }).join();
}

TEST_F(System, ThePeakRemembersMemoryThatWasFreed) {
  const int64_t before = ResidentBytes();
  void* memory = mmap(nullptr, 32 * kMib, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  EXPECT_GT(ResidentBytes(), before + 24 * kMib);
  munmap(memory, 32 * kMib);
  EXPECT_GT(PeakResidentBytes(), ResidentBytes() + 24 * kMib);
}

TEST_F(System, AFolderNotYetMadeIsOnItsParentsDisk) {
  EXPECT_GT(FreeDiskBytes(root_ / "not/yet"), 0);
  EXPECT_GT(FreeDiskBytes("not/yet"), 0);
  EXPECT_EQ(FreeDiskBytes("/proc/not/yet"), 0);
  EXPECT_FALSE(IsRamBacked("/proc/not/yet"));
  EXPECT_THAT([&] { FreeDiskBytes(root_ / "proc/meminfo/below"); },
              Fails(ErrorCode::kBadInput, "meminfo/below"));
}

TEST_F(System, HomeAndCacheFollowTheEnvironment) {
  const ScopedVariable home("HOME", "/home/reader");
  ScopedVariable cache("XDG_CACHE_HOME", "/var/scratch");
  EXPECT_EQ(UserCacheDir(), "/var/scratch");
  cache.Set("relative");
  EXPECT_EQ(UserCacheDir(), "/home/reader/.cache");
  EXPECT_EQ(ExpandUser("~"), "/home/reader");
  EXPECT_EQ(ExpandUser("~//models"), "/home/reader/models");
  EXPECT_EQ(ExpandUser("a/~/b"), "a/~/b");
  EXPECT_THAT([] { ExpandUser("~no-such-user/x"); }, Fails(ErrorCode::kBadInput, "no-such-user"));
}

TEST(Hardware, AnNvidiaCardIsFoundOnTheBusWithoutItsDriver) {
  const TempDir root;
  const auto plug = [&](const std::string& slot, const char* vendor, const char* kind) {
    root.Write("sys/bus/pci/devices/" + slot + "/vendor", vendor);
    root.Write("sys/bus/pci/devices/" + slot + "/class", kind);
    return HasNvidiaCard(root.path());
  };
  EXPECT_FALSE(plug("0000:00:02.0", "0x8086\n", "0x030000\n"));
  EXPECT_FALSE(plug("0000:00:03.0", "0x10de\n", "0x060400\n"));
  EXPECT_TRUE(plug("0000:01:00.0", "0x10de\n", "0x030200\n"));
}

}  // namespace
}  // namespace longhaul::testing
