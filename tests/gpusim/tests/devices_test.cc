// Several devices.
#include <gmock/gmock.h>

#include "tests/gpusim/tests/fixture.h"
#include "tests/gpusim/tests/kernels.h"

namespace gpusim {
namespace {

class Devices : public DeviceTest {
 protected:
  // A stream and a word of each device. The second is left selected.
  void SetUp() override {
    DeviceTest::SetUp();
    control().devices = 2;
    for (const int device : {0, 1}) {
      ASSERT_EQ(cudaSetDevice(device), cudaSuccess);
      streams_[device] = NewStream();
      words_[device] = Upload<int>({device + 10});
    }
  }

  void ExpectWrongDevice() {
    testing::internal::CaptureStderr();
    EXPECT_EQ(cudaStreamSynchronize(streams_[1]), cudaErrorIllegalAddress);
    EXPECT_THAT(testing::internal::GetCapturedStderr(),
                testing::HasSubstr("belongs to device 0, and is used on device 1"));
  }

  cudaStream_t streams_[2] = {};
  int* words_[2] = {};
};

TEST_F(Devices, AKernelThatFollowsAnotherDevicesPointerFaults) {
  Start(CopyWords, 1, 1, 0, streams_[1], words_[0], words_[1]);
  ExpectWrongDevice();
}

TEST_F(Devices, SoDoesACopyThatIsNotBetweenPeers) {
  cudaMemcpyAsync(words_[1], words_[0], sizeof(int), cudaMemcpyDeviceToDevice, streams_[1]);
  ExpectWrongDevice();
}

TEST_F(Devices, RegisteredMemoryServesOtherDevicesOnlyIfItIsPortable) {
  int host = 0;
  for (const unsigned flags : {cudaHostRegisterPortable, cudaHostRegisterDefault}) {
    cudaSetDevice(0);
    ASSERT_EQ(cudaHostRegister(&host, sizeof host, flags | cudaHostRegisterMapped), cudaSuccess);
    cudaSetDevice(1);
    Start(CopyWords, 1, 1, 0, streams_[1], words_[1], &host);
    if (flags == cudaHostRegisterDefault) return ExpectWrongDevice();
    EXPECT_EQ(cudaStreamSynchronize(streams_[1]), cudaSuccess);
    EXPECT_EQ(host, 11);
    cudaHostUnregister(&host);
  }
}

TEST_F(Devices, APeerCopyMovesBytesBetweenTheDevicesThatItNames) {
  cudaMemcpyPeerAsync(words_[1], 1, words_[0], 0, sizeof(int), streams_[1]);
  EXPECT_EQ(cudaStreamSynchronize(streams_[1]), cudaSuccess);
  EXPECT_EQ(Download(words_[1], 1)[0], 10);
  cudaMemcpyPeerAsync(words_[1], 1, words_[0], 1, sizeof(int), streams_[1]);
  ExpectWrongDevice();
}

TEST_F(Devices, AStreamTakesOnlyItsOwnDevicesLaunchesAndEventsButWaitsForAny) {
  EXPECT_EQ(Start(CopyWords, 1, 1, 0, streams_[0], words_[0], words_[0]),
            cudaErrorInvalidResourceHandle);
  cudaEvent_t event = Record(streams_[1]);
  EXPECT_EQ(cudaEventRecord(event, streams_[0]), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cudaStreamWaitEvent(streams_[0], event, 0), cudaSuccess);
}

TEST_F(Devices, EachHasItsOwnMemory) {
  control().memory_bytes = 1000;
  control().taken_bytes[0] = 500;
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, 900), cudaSuccess);
  cudaSetDevice(0);
  size_t free = 0;
  size_t total = 0;
  cudaMemGetInfo(&free, &total);
  EXPECT_EQ(free, 496);
  EXPECT_EQ(cudaMalloc(&memory, 497), cudaErrorMemoryAllocation);
}

TEST_F(Devices, OnlyWorkThatWaitsLengthensTheChain) {
  const auto run_on = [&](int device) {
    cudaSetDevice(device);
    Start(CopyWords, 1, 1, 0, streams_[device], words_[device], words_[device]);
  };
  const int64_t before = control().longest_chain;
  run_on(0);
  run_on(1);
  EXPECT_EQ(control().longest_chain, before + 1);
  cudaStreamWaitEvent(streams_[0], Record(streams_[1]), 0);
  run_on(0);
  EXPECT_EQ(control().longest_chain, before + 2);
  cudaStreamSynchronize(streams_[0]);
  run_on(1);
  EXPECT_EQ(control().longest_chain, before + 3);
}

}  // namespace
}  // namespace gpusim
