// Small kernels for the tests. To the host compiler each is an ordinary function: nvcc's stub.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <type_traits>

namespace gpusim {

template <typename... Parameters>
cudaError_t Start(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes,
                  cudaStream_t stream, typename std::common_type<Parameters>::type... arguments) {
  void* pointers[] = {&arguments...};
  return cudaLaunchKernel(reinterpret_cast<void*>(kernel), grid, block, pointers, shared_bytes,
                          stream);
}

enum class Barrier { kNone, kWarp, kBlock };

// Thread i copies word i.
__global__ void CopyWords(const int* from, int* to);
// Each block appends its number to the list after the count in log[0]. At most 64 threads.
__global__ void LogBlocks(int* log);
// Reads a word of dynamic shared memory.
__global__ void ReadShared(int index, int* out);
// Thread i writes i to shared memory, and after `first` reads the value of thread i ^ `distance`.
// After `second` it writes again.
__global__ void Exchange(int distance, Barrier first, Barrier second, int* out);
// Threads write neighbouring bytes of shared memory, and add to one counter. With `peek`, thread 0
// reads the counter too early.
__global__ void CountInShared(bool peek, int* out);
// Copies 4 words, then `bytes` of the next 4, as two groups. It waits for the first `groups`.
__global__ void CopyAsync(const int* from, int bytes, int groups, int* to);
// Lane i loops i times, then all lanes add up their counts. With `stray`, odd lanes wait for the
// block instead.
__global__ void Diverge(bool stray, int* out);
__global__ void UseUnknownInstruction(int* out);

// An instruction, the result that the PTX manual gives for it, and the result that it gave.
struct Example {
  char instruction[40];
  uint64_t expected, actual;
};
// Appends to `examples`.
__global__ void RunExamples(Example* examples, int* count);

}  // namespace gpusim
