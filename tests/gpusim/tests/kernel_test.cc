// Each check on running kernels passes a sound use, and catches a faulty one.
#include <gmock/gmock.h>

#include <algorithm>

#include "tests/gpusim/tests/fixture.h"
#include "tests/gpusim/tests/kernels.h"

namespace gpusim {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class Kernels : public DeviceTest {
 protected:
  // Expects the queued work to fail, and gives the report. Then the device is as new.
  static std::string Report(cudaError_t code) {
    testing::internal::CaptureStderr();
    const cudaError_t status = cudaDeviceSynchronize();
    std::string report = testing::internal::GetCapturedStderr();
    EXPECT_EQ(status, code);
    EXPECT_EQ(cudaDeviceReset(), cudaSuccess);
    return report;
  }

  static int* Words(int count) { return Allocate<int>(count); }

  static int* StartExchange(int distance, Barrier first, Barrier second) {
    int* out = Words(64);
    EXPECT_EQ(Start(Exchange, 1, 64, 0, nullptr, distance, first, second, out), cudaSuccess);
    return out;
  }
};

TEST_F(Kernels, InstructionsFollowTheManual) {
  auto* examples = Allocate<Example>(100);
  int* count = Upload<int>({0});
  ASSERT_EQ(Start(RunExamples, 1, 1, 0, nullptr, examples, count), cudaSuccess);
  const std::vector<Example> results = Download(examples, Download(count, 1)[0]);
  EXPECT_GT(results.size(), 60);
  for (const Example& result : results)
    EXPECT_EQ(result.actual, result.expected) << result.instruction;
}

TEST_F(Kernels, OneBytePastTheEndIsAFaultThatNamesItsPlace) {
  Start(CopyWords, 1, 40, 0, nullptr, Words(40), reinterpret_cast<int*>(Allocate<char>(159)));
  EXPECT_THAT(Report(cudaErrorIllegalAddress),
              AllOf(HasSubstr("out of bounds"), HasSubstr("CopyWords"),
                    HasSubstr("thread (39,0,0)"), HasSubstr("st.global")));
  Start(CopyWords, 1, 1, 0, nullptr, Words(4) - 1, Words(1));
  EXPECT_THAT(Report(cudaErrorIllegalAddress), HasSubstr("offset -4"));
  Start(ReadShared, 1, 1, 16, nullptr, 4, Words(1));
  EXPECT_THAT(Report(cudaErrorIllegalAddress), HasSubstr("shared offset 16 of 16"));
}

TEST_F(Kernels, AFaultSticks) {
  int pageable = 0;
  Start(CopyWords, 1, 1, 0, nullptr, &pageable, Words(1));
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, 1), cudaErrorIllegalAddress);
}

TEST_F(Kernels, AMisalignedAccessIsAFault) {
  Start(CopyWords, 1, 1, 0, nullptr, reinterpret_cast<int*>(Allocate<char>(8) + 2), Words(1));
  EXPECT_THAT(Report(cudaErrorMisalignedAddress), HasSubstr("misaligned"));
}

TEST_F(Kernels, FreshMemoryIsPoisoned) {
  EXPECT_THAT(Download(Words(3), 3), Each(-1));
  int* out = Upload<int>({0});
  Start(ReadShared, 1, 1, 16, nullptr, 3, out);
  EXPECT_THAT(Download(out, 1), ElementsAre(-1));
}

TEST_F(Kernels, BarriersOrderSharedMemory) {
  EXPECT_EQ(Download(StartExchange(0, Barrier::kNone, Barrier::kNone), 64)[5], 5);
  EXPECT_EQ(Download(StartExchange(1, Barrier::kWarp, Barrier::kWarp), 64)[5], 4);
  EXPECT_EQ(Download(StartExchange(32, Barrier::kBlock, Barrier::kBlock), 64)[5], 37);
}

TEST_F(Kernels, ARaceIsAFault) {
  StartExchange(1, Barrier::kNone, Barrier::kBlock);
  EXPECT_THAT(Report(cudaErrorLaunchFailure), HasSubstr("no barrier since a write"));
  StartExchange(1, Barrier::kBlock, Barrier::kNone);
  EXPECT_THAT(Report(cudaErrorLaunchFailure), HasSubstr("no barrier since a read"));
  StartExchange(32, Barrier::kWarp, Barrier::kBlock);
  EXPECT_THAT(Report(cudaErrorLaunchFailure), HasSubstr("race"));
  StartExchange(32, Barrier::kBlock, Barrier::kWarp);
  EXPECT_THAT(Report(cudaErrorLaunchFailure), HasSubstr("race"));
}

TEST_F(Kernels, AtomicsRaceOnlyWithPlainAccesses) {
  int* out = Words(1);
  Start(CountInShared, 1, 64, 0, nullptr, false, out);
  EXPECT_THAT(Download(out, 1), ElementsAre(128));
  Start(CountInShared, 1, 64, 0, nullptr, true, out);
  EXPECT_THAT(Report(cudaErrorLaunchFailure), HasSubstr("no barrier since an atomic"));
}

TEST_F(Kernels, AnAsyncCopyReadsOnlyItsSourceSizeAndFillsWithZeros) {
  int* out = Words(8);
  Start(CopyAsync, 1, 1, 0, nullptr, Upload<int>({1, 2, 3, 4, 5}), 4, 2, out);
  EXPECT_THAT(Download(out, 8), ElementsAre(1, 2, 3, 4, 5, 0, 0, 0));
}

TEST_F(Kernels, AnAsyncCopyNeedsTheWaitThatCoversIt) {
  Start(CopyAsync, 1, 1, 0, nullptr, Words(8), 16, 0, Words(8));
  EXPECT_THAT(Report(cudaErrorLaunchFailure), HasSubstr("cp.async at shared offset 0 "));
  Start(CopyAsync, 1, 1, 0, nullptr, Words(8), 16, 1, Words(8));
  EXPECT_THAT(Report(cudaErrorLaunchFailure), HasSubstr("cp.async at shared offset 16 "));
}

TEST_F(Kernels, LanesMeetAgainAtAShuffleOrDeadlock) {
  int* out = Words(32);
  Start(Diverge, 1, 32, 0, nullptr, false, out);
  EXPECT_THAT(Download(out, 32), Each(31 * 32 / 2));
  Start(Diverge, 1, 32, 0, nullptr, true, out);
  EXPECT_THAT(Report(cudaErrorLaunchFailure), HasSubstr("deadlock"));
}

TEST_F(Kernels, LaunchLimitsHoldAndDoNotStick) {
  int* out = Upload<int>({0, 0});
  EXPECT_EQ(Start(CopyWords, 1, dim3(32, 33), 0, nullptr, out, out), cudaErrorInvalidConfiguration);
  EXPECT_EQ(Start(CopyWords, dim3(1, 65536), 1, 0, nullptr, out, out),
            cudaErrorInvalidConfiguration);
  EXPECT_EQ(Start(CopyWords, 0, 1, 0, nullptr, out, out), cudaErrorInvalidConfiguration);
  EXPECT_EQ(Start(LogBlocks, 1, 65, 0, nullptr, out), cudaErrorInvalidValue);
  EXPECT_EQ(Start(LogBlocks, 1, 64, 0, nullptr, out), cudaSuccess);

  const auto allow = [](int bytes) {
    return cudaFuncSetAttribute(reinterpret_cast<void*>(ReadShared),
                                cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  };
  EXPECT_EQ(Start(ReadShared, 1, 1, 49153, nullptr, 0, out), cudaErrorInvalidValue);
  EXPECT_EQ(allow(101377), cudaErrorInvalidValue);
  EXPECT_EQ(allow(101376), cudaSuccess);
  EXPECT_EQ(Start(ReadShared, 1, 1, 101376, nullptr, 0, out), cudaSuccess);
  EXPECT_EQ(allow(49152), cudaSuccess);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
}

TEST_F(Kernels, AnUnknownInstructionIsAnError) {
  testing::internal::CaptureStderr();
  EXPECT_EQ(Start(UseUnknownInstruction, 1, 1, 0, nullptr, Words(1)), cudaErrorInvalidPtx);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("unknown instruction sad.s32"));
}

TEST_F(Kernels, TheSeedOrdersTheBlocks) {
  const auto order = [](uint64_t seed) {
    control().seed = seed;
    int* log = Upload(std::vector<int>(21));
    Start(LogBlocks, 20, 1, 0, nullptr, log);
    return Download(log + 1, 20);
  };
  const std::vector<int> first = order(100);
  const std::vector<int> second = order(101);
  EXPECT_NE(first, second);
  EXPECT_TRUE(std::is_permutation(first.begin(), first.end(), second.begin()));
  EXPECT_EQ(order(100), first);
}

}  // namespace
}  // namespace gpusim
