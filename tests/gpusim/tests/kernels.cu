#include "tests/gpusim/tests/kernels.h"

namespace gpusim {
namespace {

__device__ void Wait(Barrier barrier) {
  if (barrier == Barrier::kWarp) __syncwarp();
  if (barrier == Barrier::kBlock) __syncthreads();
  asm volatile("" ::: "memory");
}

}  // namespace

__global__ void CopyWords(const int* from, int* to) { to[threadIdx.x] = from[threadIdx.x]; }

__global__ void __launch_bounds__(64) LogBlocks(int* log) {
  if (threadIdx.x == 0) log[1 + atomicAdd(log, 1)] = blockIdx.x;
}

__global__ void ReadShared(int index, int* out) {
  extern __shared__ int dynamic[];
  *out = dynamic[index];
}

__global__ void Exchange(int distance, Barrier first, Barrier second, int* out) {
  __shared__ int values[64];
  values[threadIdx.x] = threadIdx.x;
  Wait(first);
  out[threadIdx.x] = values[threadIdx.x ^ distance];
  Wait(second);
  values[threadIdx.x] = 0;
}

__global__ void CountInShared(bool peek, int* out) {
  __shared__ char bytes[64];
  __shared__ int count;
  bytes[threadIdx.x] = 2;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  atomicAdd(&count, bytes[63 - threadIdx.x]);
  Wait(peek ? Barrier::kNone : Barrier::kBlock);
  if (threadIdx.x == 0) *out = count;
}

__global__ void CopyAsync(const int* from, int bytes, int groups, int* to) {
  __shared__ __align__(16) int staged[8];
  for (int i = 0; i < 2; ++i) {
    const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(staged + 4 * i));
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.commit_group;"
                 :
                 : "r"(address), "l"(from + 4 * i), "r"(i == 0 ? 16 : bytes)
                 : "memory");
  }
  if (groups == 1) asm volatile("cp.async.wait_group 1;" ::: "memory");
  if (groups == 2) asm volatile("cp.async.wait_group 0;" ::: "memory");
  for (int i = 0; i < 8; ++i) {
    to[i] = staged[i];
    asm volatile("" ::: "memory");
  }
}

__global__ void Diverge(bool stray, int* out) {
  int count = 0;
  while (count < threadIdx.x) asm volatile("add.s32 %0, %0, 1;" : "+r"(count));
  if (stray && threadIdx.x % 2 != 0) __syncthreads();
  for (int step = 16; step > 0; step /= 2) count += __shfl_xor_sync(~0U, count, step);
  out[threadIdx.x] = count;
}

__global__ void UseUnknownInstruction(int* out) { asm("sad.s32 %0, 1, 2, 3;" : "=r"(*out)); }

}  // namespace gpusim
