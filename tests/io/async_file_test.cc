#include "io/async_file.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <random>
#include <thread>
#include <vector>

#include "io/io_queue.h"
#include "tests/support/errors.h"
#include "tests/support/faulty_file.h"
#include "tests/support/files.h"

namespace {
std::atomic<int64_t> allocations;
}

#ifndef __SANITIZE_ADDRESS__
void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
#endif

namespace longhaul::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int64_t kBlock = 2 * kIoAlignment;

struct alignas(kIoAlignment) Block {
  std::array<uint64_t, kBlock / 8> words{};
  bool operator==(const Block&) const = default;
};

std::vector<Block> RandomBlocks(int count) {
  std::mt19937_64 random(count);
  std::vector<Block> blocks(count);
  for (Block& block : blocks)
    std::generate(block.words.begin(), block.words.end(), std::ref(random));
  return blocks;
}

// With a stride of one block, neighbours share a transfer. With more, each has its own.
std::vector<IoRequest> Requests(std::vector<Block>& blocks, int64_t stride = 1, int64_t start = 0) {
  std::vector<IoRequest> requests;
  requests.reserve(blocks.size());
  for (Block& block : blocks) {
    requests.push_back({start + std::ssize(requests) * stride * kBlock,
                        std::as_writable_bytes(std::span(&block, 1))});
  }
  return requests;
}

void ExpectRoundTrip(AsyncFile& file, int count, int64_t stride = 1, int64_t start = 0) {
  std::vector<Block> written = RandomBlocks(count);
  file.StartWrites(Requests(written, stride, start));
  file.Wait();
  std::vector<Block> read(count);
  file.StartReads(Requests(read, stride, start));
  file.Wait();
  EXPECT_TRUE(read == written);
}

class AsyncFileTest : public ::testing::Test {
 protected:
  // Whether the temporary folder is on a disk that does direct I/O, as notices depend on it.
  bool FolderIsDirect() {
    OpenAsyncFile(dir_ / "probe", IoMethod::kThreads, notice_);
    return std::exchange(notices_, {}).empty();
  }

  TempDir dir_;
  std::filesystem::path path_ = dir_ / "blocks";
  std::vector<std::string> notices_;
  NoticeFn notice_ = [this](const std::string& text) { notices_.push_back(text); };
};

class EachMethod : public AsyncFileTest, public ::testing::WithParamInterface<IoMethod> {
 protected:
  void SetUp() override {
    if (GetParam() == IoMethod::kUring &&
        OpenAsyncFile(path_, IoMethod::kAuto, {})->method() != "uring") {
      GTEST_SKIP() << "this system forbids io_uring";
    }
    file_ = OpenAsyncFile(path_, GetParam(), notice_);
  }

  std::unique_ptr<AsyncFile> file_;
};

INSTANTIATE_TEST_SUITE_P(AsyncFile, EachMethod,
                         ::testing::Values(IoMethod::kUring, IoMethod::kThreads),
                         [](const auto& info) { return info.index == 0 ? "uring" : "threads"; });

TEST_P(EachMethod, TakesMoreRequestsThanTheQueueHolds) {
  EXPECT_EQ(file_->method(), GetParam() == IoMethod::kUring ? "uring" : "threads");
  file_->Wait();
  ExpectRoundTrip(*file_, 3 * kIoQueueDepth + 1, 2);
  ExpectRoundTrip(*file_, 100);
}

TEST_P(EachMethod, BlocksLandOnBothSidesOf2GibAnd4Gib) {
  for (const int64_t boundary : {int64_t{1} << 31, int64_t{1} << 32}) {
    ExpectRoundTrip(*file_, 3, 1, boundary - kBlock - kIoAlignment);
    ExpectRoundTrip(*file_, 2, 2, boundary - kBlock);
    EXPECT_EQ(std::filesystem::file_size(path_), boundary + 2 * kBlock);
  }
}

TEST_P(EachMethod, AnEarlyEndIsAnErrorAndTheFileGoesOn) {
  for (const int64_t size : {int64_t{0}, kIoAlignment, kBlock + 100, 2 * kBlock - 1}) {
    std::filesystem::resize_file(path_, size);
    std::vector<Block> blocks(2);
    file_->StartReads(Requests(blocks));
    EXPECT_THAT([&] { file_->Wait(); }, Fails(ErrorCode::kIo, path_.string(), "ends before"));
  }
  ExpectRoundTrip(*file_, 4);
}

TEST_P(EachMethod, AnotherThreadMayWaitAfterTheStarterHasExited) {
  std::vector<Block> written = RandomBlocks(200);
  std::vector<Block> read(200);
  std::thread([&] { file_->StartWrites(Requests(written, 2)); }).join();
  file_->Wait();
  std::thread([&] { file_->StartReads(Requests(read, 2)); }).join();
  file_->Wait();
  EXPECT_TRUE(read == written);
}

TEST_P(EachMethod, ClosingFinishesWhatIsInFlightAndReopeningKeepsIt) {
  std::vector<Block> written = RandomBlocks(64);
  file_->StartWrites(Requests(written, 2));
  file_.reset();
  EXPECT_EQ(std::filesystem::file_size(path_), 127 * kBlock);
  EXPECT_EQ(std::filesystem::status(path_).permissions(), std::filesystem::perms(0600));
  std::vector<Block> read(64);
  file_ = OpenAsyncFile(path_, GetParam(), {});
  file_->StartReads(Requests(read, 2));
  file_->Wait();
  EXPECT_TRUE(read == written);
}

TEST_P(EachMethod, TheSteadyStateAllocatesNothing) {
  if (allocations == 0) GTEST_SKIP() << "the sanitizer owns operator new";
  ExpectRoundTrip(*file_, 200, 2);
  std::vector<Block> blocks(200);
  const std::vector<IoRequest> requests = Requests(blocks, 2);
  const int64_t before = allocations;
  file_->StartReads(requests);
  file_->Wait();
  file_->StartWrites(requests);
  file_->Wait();
  EXPECT_EQ(allocations, before);
}

TEST_P(EachMethod, AFileSizeLimitIsAnErrorAndNotASignal) {
  rlimit old{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &old), 0);
  const rlimit tight{1 << 20, old.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tight), 0);
  file_ = OpenAsyncFile(path_, GetParam(), {});
  std::vector<Block> blocks(1);
  file_->StartWrites(Requests(blocks, 1, 1 << 20));
  EXPECT_THAT([&] { file_->Wait(); }, Fails(ErrorCode::kDoesNotFit, path_.string(), "too large"));
  ExpectRoundTrip(*file_, 2);
  setrlimit(RLIMIT_FSIZE, &old);
}

// Runs `body` on a thread for which the kernel fails one system call, as a container's would.
void WithCallRefused(uint32_t call, uint32_t error_number, const std::function<void()>& body) {
  std::thread([&] {
    std::array<sock_filter, 4> filter = {{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error_number),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    }};
    const sock_fprog program{filter.size(), filter.data()};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
      GTEST_SKIP() << "this system has no seccomp";
    }
    body();
  }).join();
}

TEST_F(AsyncFileTest, WithoutUringAutoUsesThreadsAndSaysSoOnce) {
  for (const uint32_t call : {SYS_io_uring_setup, SYS_io_uring_enter}) {
    for (const uint32_t error_number : {EPERM, ENOSYS, ENOMEM}) {
      notices_.clear();
      WithCallRefused(call, error_number, [&] {
        const auto file = OpenAsyncFile(path_, IoMethod::kAuto, notice_);
        EXPECT_EQ(file->method(), "threads");
        ExpectRoundTrip(*file, 3);
        EXPECT_THAT(notices_,
                    Contains(AllOf(HasSubstr("io_uring"), HasSubstr("threads"))).Times(1));
        EXPECT_THAT([&] { OpenAsyncFile(path_, IoMethod::kUring, notice_); },
                    Fails(ErrorCode::kIo, "io_uring", "cache.io=threads"));
      });
    }
  }
}

TEST_F(AsyncFileTest, ARingThatFailsLaterGivesWayToThreadsAndLosesNothing) {
  for (const uint32_t error_number : {EBADR, EBADF, ENXIO, EPERM, EAGAIN}) {
    const auto file = OpenAsyncFile(path_, IoMethod::kAuto, notice_);
    if (file->method() != "uring") GTEST_SKIP() << "this system forbids io_uring";
    notices_.clear();
    // The kernel takes the first of these, and never hears of the rest.
    std::vector<Block> written = RandomBlocks(2 * kIoQueueDepth + static_cast<int>(error_number));
    std::vector<Block> read(written.size());
    file->StartWrites(Requests(written, 2));
    WithCallRefused(SYS_io_uring_enter, error_number, [&] {
      file->Wait();
      file->StartReads(Requests(read, 2));
      file->Wait();
      EXPECT_TRUE(read == written);
      EXPECT_EQ(file->method(), "threads");
      EXPECT_THAT(notices_, ElementsAre(AllOf(HasSubstr("io_uring"), HasSubstr("threads"))));
    });
  }
}

TEST_F(AsyncFileTest, ARingThatFailsKeepsABufferUntilTheKernelIsDoneWithIt) {
  if (OpenAsyncFile(path_, IoMethod::kAuto, {})->method() != "uring") {
    GTEST_SKIP() << "this system forbids io_uring";
  }
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  char byte = 0;
  const iovec part{&byte, 1};
  const IoTransfer transfer{.tag = 5, .descriptor = ends[0], .parts = {&part, 1}};
  const std::unique_ptr<IoQueue> queue = MakeUringQueue();
  queue->Submit({&transfer, 1});
  std::thread writer([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    EXPECT_EQ(write(ends[1], "x", 1), 1);
  });
  WithCallRefused(SYS_io_uring_enter, EBADR, [&] {
    const std::span<const IoCompletion> ended = queue->Collect();
    ASSERT_EQ(ended.size(), 1U);
    EXPECT_EQ(ended[0].tag, 5);
    EXPECT_EQ(ended[0].result, 1);
  });
  writer.join();
  for (const int end : ends) close(end);
}

TEST_F(AsyncFileTest, WhenNoThreadCanStartTheCallerDoesTheWork) {
  WithCallRefused(SYS_clone3, EAGAIN, [&] {
    ExpectRoundTrip(*OpenAsyncFile(path_, IoMethod::kThreads, notice_), 5, 2);
  });
}

TEST_F(AsyncFileTest, DirectIoRefusedAtOpenFallsBack) {
  if (!FolderIsDirect()) GTEST_SKIP() << "the temporary folder has no direct I/O";
  WithCallRefused(SYS_fcntl, EINVAL, [&] {
    ExpectRoundTrip(*OpenAsyncFile(path_, IoMethod::kThreads, notice_), 3);
    EXPECT_THAT(notices_, ElementsAre(HasSubstr("direct I/O")));
  });
}

TEST_F(AsyncFileTest, AFolderInRamIsPointedOut) {
  if (Slurp("/proc/mounts").find(" /dev/shm tmpfs rw") == std::string::npos) {
    GTEST_SKIP() << "/dev/shm is not a tmpfs";
  }
  const std::string path = "/dev/shm/" + dir_.path().filename().string();
  const auto file = OpenAsyncFile(path, IoMethod::kThreads, notice_);
  unlink(path.c_str());
  ExpectRoundTrip(*file, 3);
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("/dev/shm is in RAM")));
}

// Stands in for the kernel: ends one transfer at a time, in random order. The script gives either
// an error, or the most bytes to move.
class ScriptedQueue final : public IoQueue {
 public:
  using Script = std::function<int64_t(const IoTransfer&)>;
  static constexpr int64_t kAll = 1 << 30;

  explicit ScriptedQueue(Script script) : script_(std::move(script)) {}
  ~ScriptedQueue() override { EXPECT_EQ(in_flight(), 0); }

  void Submit(std::span<const IoTransfer> transfers) override {
    waiting_.insert(waiting_.end(), transfers.begin(), transfers.end());
    EXPECT_LE(in_flight(), kIoQueueDepth);
  }

  std::span<const IoCompletion> Collect() override {
    std::swap(waiting_[random_() % waiting_.size()], waiting_.back());
    const IoTransfer transfer = waiting_.back();
    waiting_.pop_back();
    const int64_t allowed = script_(transfer);
    last_ = {transfer.tag, allowed <= 0 ? allowed : Run(transfer, allowed)};
    return {&last_, 1};
  }

  std::string_view method() const override { return "scripted"; }
  int64_t in_flight() const { return std::ssize(waiting_); }

 private:
  // Direct I/O moves whole pages, even where fewer bytes are then reported.
  static int64_t Run(const IoTransfer& transfer, int64_t allowed) {
    const bool direct = (fcntl(transfer.descriptor, F_GETFL) & O_DIRECT) != 0;
    size_t left = direct ? (allowed + kIoAlignment - 1) / kIoAlignment * kIoAlignment : allowed;
    std::vector<iovec> parts(transfer.parts.begin(), transfer.parts.end());
    for (iovec& part : parts) left -= part.iov_len = std::min(part.iov_len, left);
    const int64_t moved = (transfer.is_write ? pwritev : preadv)(
        transfer.descriptor, parts.data(), static_cast<int>(parts.size()), transfer.offset);
    return moved < 0 ? -errno : std::min(moved, allowed);
  }

  Script script_;
  std::mt19937 random_{1};
  std::vector<IoTransfer> waiting_;
  IoCompletion last_{};
};

class Scripted : public AsyncFileTest {
 protected:
  std::unique_ptr<AsyncFile> Open(ScriptedQueue::Script script) {
    auto queue = std::make_unique<ScriptedQueue>(std::move(script));
    queue_ = queue.get();
    return OpenAsyncFile(path_, std::move(queue), notice_);
  }

  static bool IsDirect(const IoTransfer& transfer) {
    return (fcntl(transfer.descriptor, F_GETFL) & O_DIRECT) != 0;
  }

  ScriptedQueue* queue_ = nullptr;
};

TEST_F(Scripted, ShortInterruptedAndReorderedTransfersGiveExactBytes) {
  const bool folder_is_direct = FolderIsDirect();
  std::mt19937 random(1);
  for (const bool refuse_direct : {false, true}) {
    const auto file = Open([&](const IoTransfer& transfer) -> int64_t {
      if (refuse_direct && IsDirect(transfer)) return -EINVAL;
      const std::array<int64_t, 4> outcomes = {-EINTR, -EAGAIN, kIoAlignment,
                                               1 + static_cast<int64_t>(random() % (3 * kBlock))};
      return outcomes[random() % outcomes.size()];
    });
    ExpectRoundTrip(*file, 70);
    ExpectRoundTrip(*file, 140, 2);
    if (folder_is_direct) {
      EXPECT_EQ(notices_.size(), refuse_direct ? 1U : 0U);
    }
  }
}

TEST_F(Scripted, DirectIoRefusedAtTheFirstWriteOrReadFallsBack) {
  if (!FolderIsDirect()) GTEST_SKIP() << "the temporary folder has no direct I/O";
  for (const bool at_write : {true, false}) {
    notices_.clear();
    const auto file = Open([&](const IoTransfer& transfer) {
      return transfer.is_write == at_write && IsDirect(transfer) ? -EINVAL : ScriptedQueue::kAll;
    });
    ExpectRoundTrip(*file, 9, 2);
    EXPECT_THAT(notices_, ElementsAre(HasSubstr("direct I/O")));
  }
}

TEST_F(Scripted, AFullDiskNamesThePathAndTheSizeAndKeepsFinishedWork) {
  const auto file = Open([](const IoTransfer& transfer) {
    return transfer.is_write && transfer.offset >= 8 * kBlock ? -ENOSPC : ScriptedQueue::kAll;
  });
  std::vector<Block> finished = RandomBlocks(8);
  file->StartWrites(Requests(finished));
  file->Wait();
  std::vector<Block> more(248);
  file->StartWrites(Requests(more, 1, 8 * kBlock));
  EXPECT_THAT([&] { file->Wait(); },
              Fails(ErrorCode::kDoesNotFit, path_.string(), "No space", "needs 2.0 MiB"));
  EXPECT_EQ(queue_->in_flight(), 0);
  std::vector<Block> read(8);
  file->StartReads(Requests(read));
  file->Wait();
  EXPECT_TRUE(read == finished);
}

TEST_F(Scripted, AFaultThatNeverPassesIsAnErrorAndNotAHang) {
  for (const int64_t result : {-EIO, -EINVAL, -EAGAIN, -EACCES, 0}) {
    const auto file = Open([&](const IoTransfer&) { return result; });
    std::vector<Block> blocks(3);
    file->StartWrites(Requests(blocks, 2));
    EXPECT_THAT([&] { file->Wait(); }, Fails(ErrorCode::kIo, "cannot write", path_.string()));
    EXPECT_EQ(queue_->in_flight(), 0);
  }
}

TEST_F(Scripted, NeighboursInTheFileShareATransfer) {
  int transfers = 0;
  ExpectRoundTrip(*Open([&](const IoTransfer&) { return ++transfers, ScriptedQueue::kAll; }), 20);
  EXPECT_EQ(transfers, 2);
}

TEST_F(AsyncFileTest, TheFaultyTwinHoldsBackCorruptsAndFails) {
  const auto faults = std::make_shared<FileFaults>(FileFaults{.shuffle_seed = 1});
  FaultyFile file(OpenAsyncFile(path_, IoMethod::kThreads, {}), faults);
  ExpectRoundTrip(file, 4);

  faults->corrupt_read = faults->reads + 2;
  std::vector<Block> read(4);
  file.StartReads(Requests(read));
  EXPECT_TRUE(read == std::vector<Block>(4));
  file.Wait();
  read[2].words[0] ^= 1;
  EXPECT_TRUE(read == RandomBlocks(4));

  faults->fail_read = faults->reads;
  file.StartReads(Requests(read));
  EXPECT_THAT([&] { file.Wait(); }, Fails(ErrorCode::kIo, "read"));
  faults->disk_full_after_bytes = 7 * kBlock;
  file.StartWrites(Requests(read));
  EXPECT_THAT([&] { file.Wait(); }, Fails(ErrorCode::kDoesNotFit, "No space"));
}

}  // namespace
}  // namespace longhaul::testing
