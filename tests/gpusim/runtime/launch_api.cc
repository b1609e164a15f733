// Kernels: the calls by which nvcc's stubs register them, their attributes, and launches.
#include <cxxabi.h>
#include <fatbinary_section.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "tests/gpusim/counts/meter.h"
#include "tests/gpusim/ptx/executor.h"
#include "tests/gpusim/ptx/fault.h"
#include "tests/gpusim/ptx/module.h"
#include "tests/gpusim/runtime/device.h"
#include "tests/gpusim/runtime/recorder.h"

namespace gpusim {
namespace {

struct Binary {
  const void* image;
  std::optional<Module> module;
};

struct Function {
  Binary* binary;
  std::string name;
  std::optional<Kernel> kernel;
  std::array<int64_t, kMostDevices> max_dynamic_bytes = {};
};

// It has a lock of its own, because programs register kernels even where there is no device.
struct Registry {
  std::mutex mutex;
  std::deque<Binary> binaries;
  std::map<const void*, Function> functions;  // by the address of the host's stub
};

Registry& TheRegistry() {
  static Registry& registry = *new Registry;
  return registry;
}

struct Configuration {
  dim3 grid, block;
  size_t shared_bytes;
  cudaStream_t stream;
};

// Of the <<<>>> whose arguments are being evaluated.
thread_local std::vector<Configuration> configurations;

Function& Load(Device& device, const void* stub) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.functions.find(stub);
  Require(found != registry.functions.end(), cudaErrorInvalidDeviceFunction);
  Function& function = found->second;
  if (function.kernel) return function;
  try {
    std::optional<Module>& module = function.binary->module;
    if (!module) module.emplace(function.binary->image, device.memory);
    Require(module->entries.contains(function.name), cudaErrorInvalidDeviceFunction);
    function.kernel = ParseKernel(*module, function.name);
  } catch (Fault& fault) {
    fault.message += "\n  kernel " + function.name;
    throw;
  }
  function.max_dynamic_bytes.fill(kSharedBytes -
                                  static_cast<int64_t>(function.kernel->shared_bytes));
  return function;
}

void CheckLimits(const Function& function, const Launch& launch) {
  const auto check = [&](const char* what, int64_t value, int64_t least, int64_t most,
                         cudaError_t code) {
    if (value >= least && value <= most) return;
    std::fprintf(stderr, "gpusim: launch refused: %s is %ld, outside %ld to %ld\n  kernel %s\n",
                 what, value, least, most, function.name.c_str());
    throw Refusal{code};
  };
  for (int i = 0; i < 3; ++i) {
    check("a grid size", launch.grid[i], 1, kMaxGrid[i], cudaErrorInvalidConfiguration);
    check("a block size", launch.block[i], 1, kMaxBlock[i], cudaErrorInvalidConfiguration);
  }
  const Kernel& kernel = *launch.kernel;
  const int threads = launch.block[0] * launch.block[1] * launch.block[2];
  check("the thread count", threads, 1, kMaxThreads, cudaErrorInvalidConfiguration);
  check("the thread count", threads, 1, kernel.max_threads, cudaErrorInvalidValue);
  check("dynamic shared memory", launch.dynamic_shared_bytes, 0,
        function.max_dynamic_bytes[Selected()], cudaErrorInvalidValue);
  check("the parameters' size", kernel.parameter_bytes, 0, kMaxParameterBytes,
        cudaErrorInvalidValue);
}

std::string Demangle(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain != nullptr && name.starts_with("_Z") ? plain.get() : name;
}

void Run(Device& device, Launch& launch) {
  Recorder& recorder = Recorder::Get();
  if (!recorder.is_on()) return Execute(launch, device.memory, device.random(), nullptr);
  Meter meter;
  Execute(launch, device.memory, device.random(), &meter);
  KernelCounts counts = meter.Counts();
  counts.name = Demangle(launch.kernel->name);
  counts.grid = launch.grid;
  counts.block = launch.block;
  counts.shared_bytes = launch.kernel->shared_bytes + launch.dynamic_shared_bytes;
  recorder.Add(std::move(counts));
}

// Checks a launch and copies its arguments. The result runs the kernel each time that it is called.
std::function<void()> Prepare(Device& device, const void* stub, const Configuration& configuration,
                              void** arguments) {
  const Function& function = Load(device, stub);
  const Kernel& kernel = *function.kernel;
  const dim3 grid = configuration.grid;
  const dim3 block = configuration.block;
  Launch launch{
      &kernel, {grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, configuration.shared_bytes};
  CheckLimits(function, launch);
  launch.parameters.resize(kernel.parameter_bytes);
  for (const Parameter& parameter : kernel.parameters) {
    std::memcpy(&launch.parameters[parameter.offset], *arguments++, parameter.size);
  }
  return [&device, launch = std::move(launch)]() mutable { Run(device, launch); };
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's
extern "C" {

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args,
                             size_t sharedMem, cudaStream_t stream) {
  return Call([&](Device& device) {
    const Configuration configuration{gridDim, blockDim, sharedMem, stream};
    Device::RequireDevice(device.StreamOf(stream), Selected(), "a launch");
    Capture* capture = device.captures.Find(device.StreamOf(stream));
    if (capture == nullptr) {
      device.Enqueue(device.QueueOf(stream, "a launch"),
                     Prepare(device, func, configuration, args));
      ++device.control.launches;
      return;
    }
    Require(!capture->invalidated, cudaErrorStreamCaptureInvalidated);
    capture->invalidated = true;  // if the launch is refused
    capture->kernels.push_back(Prepare(device, func, configuration, args));
    capture->invalidated = false;
  });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* func, void** args) {
  if (config->numAttrs != 0) return Call([](Device&) { throw Refusal{cudaErrorNotSupported}; });
  return cudaLaunchKernel(func, config->gridDim, config->blockDim, args, config->dynamicSmemBytes,
                          config->stream);
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  return Call([&](Device& device) {
    Function& function = Load(device, func);
    if (attr == cudaFuncAttributePreferredSharedMemoryCarveout) return;  // a hint
    Require(attr == cudaFuncAttributeMaxDynamicSharedMemorySize, cudaErrorNotSupported);
    Require(value >= 0 && value + function.kernel->shared_bytes <= kOptInSharedBytes);
    function.max_dynamic_bytes[Selected()] = value;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* func) {
  return Call([&](Device& device) {
    const Function& function = Load(device, func);
    *attr = {};
    attr->sharedSizeBytes = function.kernel->shared_bytes;
    attr->localSizeBytes = function.kernel->local_bytes;
    attr->maxThreadsPerBlock = function.kernel->max_threads;
    attr->maxDynamicSharedSizeBytes = function.max_dynamic_bytes[Selected()];
    attr->ptxVersion = attr->binaryVersion = 80;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* numBlocks, const void* func,
                                                                   int blockSize,
                                                                   size_t dynamicSMemSize,
                                                                   unsigned) {
  return Call([&](Device& device) {
    Require(blockSize > 0);
    const uint64_t shared_bytes = Load(device, func).kernel->shared_bytes + dynamicSMemSize;
    *numBlocks =
        std::min<int>(kProcessorThreads / blockSize, kProcessorSharedBytes / (shared_bytes + 1024));
  });
}

void** __cudaRegisterFatBinary(void* wrapper) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  registry.binaries.push_back({static_cast<__fatBinC_Wrapper_t*>(wrapper)->data});
  return reinterpret_cast<void**>(&registry.binaries.back());
}

void __cudaRegisterFunction(void** binary, const char* stub, char*, const char* name, int, uint3*,
                            uint3*, dim3*, dim3*, int*) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  registry.functions.insert_or_assign(stub, Function{reinterpret_cast<Binary*>(binary), name});
}

// Modules load on first use and stay, and no call here gives the host a variable's address.
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int) {}
char __cudaInitModule(void**) { return 1; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       void* stream) {
  if (configurations.empty()) return cudaErrorMissingConfiguration;
  const Configuration top = configurations.back();
  configurations.pop_back();
  *grid = top.grid;
  *block = top.block;
  *shared_bytes = top.shared_bytes;
  *static_cast<cudaStream_t*>(stream) = top.stream;
  return cudaSuccess;
}

// CUDA 13's stubs launch through these two. The handle is a cudaKernel_t, which not every Toolkit
// declares.
cudaError_t __cudaGetKernel(const void** kernel, const void* stub) {
  *kernel = stub;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** args,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, args, shared_bytes, stream);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace gpusim
