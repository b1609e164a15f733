// What the runtime says of the device, of itself and of its errors.
#include <cstdio>
#include <cstring>

#include "tests/gpusim/runtime/device.h"

namespace gpusim {
namespace {

// Few, so that grids sized by this count stay small.
constexpr int kProcessors = 4;

struct Attribute {
  cudaDeviceAttr name;
  int value;
};

constexpr Attribute kAttributes[] = {
    {cudaDevAttrComputeCapabilityMajor, 8},
    {cudaDevAttrComputeCapabilityMinor, 0},
    {cudaDevAttrMultiProcessorCount, kProcessors},
    {cudaDevAttrWarpSize, 32},
    {cudaDevAttrMaxThreadsPerBlock, kMaxThreads},
    {cudaDevAttrMaxThreadsPerMultiProcessor, kProcessorThreads},
    {cudaDevAttrMaxBlockDimX, kMaxBlock[0]},
    {cudaDevAttrMaxBlockDimY, kMaxBlock[1]},
    {cudaDevAttrMaxBlockDimZ, kMaxBlock[2]},
    {cudaDevAttrMaxGridDimX, kMaxGrid[0]},
    {cudaDevAttrMaxGridDimY, kMaxGrid[1]},
    {cudaDevAttrMaxGridDimZ, kMaxGrid[2]},
    {cudaDevAttrMaxSharedMemoryPerBlock, kSharedBytes},
    {cudaDevAttrMaxSharedMemoryPerBlockOptin, kOptInSharedBytes},
    {cudaDevAttrMaxSharedMemoryPerMultiprocessor, kProcessorSharedBytes},
    {cudaDevAttrUnifiedAddressing, 1},
    {cudaDevAttrCanMapHostMemory, 1},
    {cudaDevAttrHostRegisterSupported, 1},
    {cudaDevAttrCanUseHostPointerForRegisteredMem, 1},
};

struct ErrorText {
  cudaError_t code;
  const char* name;
  const char* meaning;
};

#define GPUSIM_ERROR(code, meaning) \
  { code, #code, meaning }
constexpr ErrorText kErrors[] = {
    GPUSIM_ERROR(cudaSuccess, "no error"),
    GPUSIM_ERROR(cudaErrorInvalidValue, "invalid argument"),
    GPUSIM_ERROR(cudaErrorMemoryAllocation, "out of memory"),
    GPUSIM_ERROR(cudaErrorInitializationError, "initialization error"),
    GPUSIM_ERROR(cudaErrorInvalidConfiguration, "invalid configuration argument"),
    GPUSIM_ERROR(cudaErrorMissingConfiguration, "kernel launch is not configured"),
    GPUSIM_ERROR(cudaErrorInvalidDeviceFunction, "invalid device function"),
    GPUSIM_ERROR(cudaErrorNoDevice, "no CUDA-capable device is detected"),
    GPUSIM_ERROR(cudaErrorInvalidDevice, "invalid device ordinal"),
    GPUSIM_ERROR(cudaErrorInvalidKernelImage, "device kernel image is invalid"),
    GPUSIM_ERROR(cudaErrorNoKernelImageForDevice, "no kernel image is available for the device"),
    GPUSIM_ERROR(cudaErrorInvalidPtx, "a PTX JIT compilation failed"),
    GPUSIM_ERROR(cudaErrorInvalidResourceHandle, "invalid resource handle"),
    GPUSIM_ERROR(cudaErrorIllegalState, "the resource is in the wrong state for the operation"),
    GPUSIM_ERROR(cudaErrorNotReady, "device not ready"),
    GPUSIM_ERROR(cudaErrorIllegalAddress, "an illegal memory access was encountered"),
    GPUSIM_ERROR(cudaErrorHostMemoryAlreadyRegistered, "the memory range is already mapped"),
    GPUSIM_ERROR(cudaErrorHostMemoryNotRegistered, "the memory range is not registered"),
    GPUSIM_ERROR(cudaErrorIllegalInstruction, "an illegal instruction was encountered"),
    GPUSIM_ERROR(cudaErrorMisalignedAddress, "misaligned address"),
    GPUSIM_ERROR(cudaErrorLaunchFailure, "unspecified launch failure"),
    GPUSIM_ERROR(cudaErrorNotSupported, "operation not supported"),
    GPUSIM_ERROR(cudaErrorStreamCaptureUnsupported, "not permitted during a stream capture"),
    GPUSIM_ERROR(cudaErrorStreamCaptureInvalidated, "an earlier error invalidated the capture"),
    GPUSIM_ERROR(cudaErrorStreamCaptureIsolation, "a capture can't wait for work outside it"),
    GPUSIM_ERROR(cudaErrorStreamCaptureImplicit, "the default stream would wait for a capture"),
    GPUSIM_ERROR(cudaErrorStreamCaptureWrongThread, "another thread began the capture"),
};
#undef GPUSIM_ERROR

ErrorText TextOf(cudaError_t code) {
  for (const ErrorText& text : kErrors) {
    if (text.code == code) return text;
  }
  return {code, "unrecognized error code", "unrecognized error code"};
}

void RequireOrdinal(const Device& state, int device) {
  Require(device >= 0 && device < state.control.devices, cudaErrorInvalidDevice);
}

}  // namespace

extern "C" {

const char* cudaGetErrorName(cudaError_t error) { return TextOf(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return TextOf(error).meaning; }

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 0;
  return Call([&](Device& state) { *count = state.control.devices; });
}

cudaError_t cudaSetDevice(int device) {
  return Call([&](Device& state) {
    RequireOrdinal(state, device);
    Selected() = device;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return Call([&](Device&) { *device = Selected(); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return Call([&](Device& state) {
    RequireOrdinal(state, device);
    if (attr == cudaDevAttrIntegrated) {
      *value = state.control.integrated ? 1 : 0;
      return;
    }
    for (const Attribute& attribute : kAttributes) {
      if (attribute.name != attr) continue;
      *value = attribute.value;
      return;
    }
    throw Refusal{cudaErrorNotSupported};
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return Call([&](Device& state) {
    RequireOrdinal(state, device);
    *prop = {.name = "gpusim"};
    if (state.control.unlike) std::snprintf(prop->name, sizeof prop->name, "gpusim %d", device);
    prop->major = 8;
    prop->totalGlobalMem = state.control.memory_bytes;
    prop->multiProcessorCount = kProcessors;
    prop->warpSize = 32;
    prop->maxThreadsPerBlock = kMaxThreads;
    prop->maxThreadsPerMultiProcessor = kProcessorThreads;
    std::memcpy(prop->maxThreadsDim, kMaxBlock, sizeof(kMaxBlock));
    std::memcpy(prop->maxGridSize, kMaxGrid, sizeof(kMaxGrid));
    prop->sharedMemPerBlock = kSharedBytes;
    prop->sharedMemPerBlockOptin = kOptInSharedBytes;
    prop->sharedMemPerMultiprocessor = kProcessorSharedBytes;
    prop->unifiedAddressing = prop->canMapHostMemory = prop->hostRegisterSupported = 1;
    prop->canUseHostPointerForRegisteredMem = 1;
    prop->integrated = state.control.integrated ? 1 : 0;
  });
}

}  // extern "C"
}  // namespace gpusim
