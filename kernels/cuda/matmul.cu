// Matmuls of a few rows with the weights, which are bound by the memory's bandwidth, and the steps
// around cuBLAS's products of many.
#include "kernels/cuda/launch.h"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/threads.cuh"
#include "kernels/cuda/weights.cuh"

namespace longhaul::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarp;
constexpr int kTileRows = 8;
constexpr int kTileOutputs = MatrixView::kOutputUnit;
constexpr int kStepInputs = MatrixView::kInputUnit;
constexpr int kStepsInFlight = 4;

__device__ void Deliver(const MatmulArgs& args, int row, int output, float sum) {
  float* out = args.out + int64_t{row} * args.out_stride + output;
  if (args.bias != nullptr) sum += args.bias[output];
  *out = args.accumulate ? sum + *out : sum;
}

// Eight inputs of a row from `first`, in the weights' type. Past the last of either, zeros.
template <Type kType>
__device__ uint4 LoadInputs(const MatmulArgs& args, int row, int first) {
  const int inputs = args.weights.inputs;
  if (row < 0 || row >= args.rows || first >= inputs) return {};
  const float* in = args.in + int64_t{row} * inputs + first;
  float4 low;
  float4 high;
  if (first + 8 <= inputs && reinterpret_cast<uintptr_t>(in) % sizeof(float4) == 0) {
    low = *reinterpret_cast<const float4*>(in);
    high = *reinterpret_cast<const float4*>(in + 4);
  } else {
    const auto at = [&](int i) { return first + i < inputs ? in[i] : 0.0F; };
    low = {at(0), at(1), at(2), at(3)};
    high = {at(4), at(5), at(6), at(7)};
  }
  return {PackSaturated<kType>(low.x, low.y), PackSaturated<kType>(low.z, low.w),
          PackSaturated<kType>(high.x, high.y), PackSaturated<kType>(high.z, high.w)};
}

// A block makes 16 outputs for kTiles tiles of rows. The weights are the tensor cores' left
// operand, straight from global memory, and unpacked in registers if they are quantised: a lane
// takes eight neighbouring inputs of both operands, which only renumbers the terms of a sum. The
// warps share the inputs out, and their sums are added in order. None of that depends on the number
// of rows.
template <Type kType, int kBits, int kTiles>
__global__ __launch_bounds__(kThreads) void MultiplyOnTensorCores(MatmulArgs args) {
  __shared__ float by_warp[kWarps][kTiles * kTileRows][kTileOutputs];
  const int first_output = static_cast<int>(blockIdx.x) * kTileOutputs;
  const int first_row = static_cast<int>(blockIdx.y) * kTiles * kTileRows;
  const int line = Lane() / 4;
  const int part = Lane() % 4;
  const int stride = args.weights.stride;

  float sums[kTiles][4] = {};
  constexpr int kRun = kStepsInFlight * kStepInputs;
  for (int run = WarpIndex() * kRun; run < stride; run += kWarps * kRun) {
    EightWeights<kBits> top[kStepsInFlight];
    EightWeights<kBits> bottom[kStepsInFlight];
#pragma unroll
    for (int step = 0; step < kStepsInFlight; ++step) {
      const int first = run + step * kStepInputs;
      if (first >= stride) continue;
      top[step].Load(args.weights, first_output + line, first + 8 * part);
      bottom[step].Load(args.weights, first_output + line + 8, first + 8 * part);
    }
#pragma unroll
    for (int step = 0; step < kStepsInFlight; ++step) {
      const int first = run + step * kStepInputs;
      if (first >= stride) break;
      const uint4 a = top[step].Operand(args.weights, 8 * part);
      const uint4 b = bottom[step].Operand(args.weights, 8 * part);
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        const uint4 x =
            LoadInputs<kType>(args, first_row + tile * kTileRows + line, first + 8 * part);
        Mma<kType>(sums[tile], {a.x, b.x, a.y, b.y}, x.x, x.y);
        Mma<kType>(sums[tile], {a.z, b.z, a.w, b.w}, x.z, x.w);
      }
    }
  }

#pragma unroll
  for (int i = 0; i < 4 * kTiles; ++i) {
    by_warp[WarpIndex()][i / 4 * kTileRows + 2 * part + i % 2][line + i / 2 % 2 * 8] =
        sums[i / 4][i % 4];
  }
  __syncthreads();
  for (int i = ThreadIndex(); i < kTiles * kTileRows * kTileOutputs; i += kThreads) {
    const int row = i / kTileOutputs;
    const int output = i % kTileOutputs;
    if (first_row + row >= args.rows || first_output + output >= args.weights.outputs) continue;
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) sum += by_warp[warp][row][output];
    Deliver(args, first_row + row, first_output + output, sum);
  }
}

// Tensor cores would round f32 weights, so a warp makes one output of one row without them.
__global__ __launch_bounds__(kThreads) void MultiplyFloats(MatmulArgs args) {
  const int output = static_cast<int>(blockIdx.x) * kWarps + WarpIndex();
  if (output >= args.weights.outputs) return;
  const int row = static_cast<int>(blockIdx.y);
  const auto* weights =
      static_cast<const float*>(args.weights.data) + int64_t{output} * args.weights.stride;
  const float* in = args.in + int64_t{row} * args.weights.inputs;
  float sum = 0;
  for (int i = Lane(); i < args.weights.inputs; i += kWarp) sum = fmaf(weights[i], in[i], sum);
  sum = WarpReduce(sum, Sum());
  if (Lane() == 0) Deliver(args, row, output, sum);
}

constexpr int kRowThreads = 128;

template <Type kType>
__global__ __launch_bounds__(kRowThreads) void PadRows(MatmulArgs args, int first_row,
                                                       void* padded) {
  const int row = static_cast<int>(blockIdx.x) - first_row;
  const int stride = args.weights.stride;
  const int64_t start = int64_t{blockIdx.x} * stride;
  if constexpr (kType == Type::kF32) {
    const int inputs = row >= 0 && row < args.rows ? args.weights.inputs : 0;
    for (int i = ThreadIndex(); i < stride; i += kRowThreads) {
      static_cast<float*>(padded)[start + i] = i < inputs ? args.in[int64_t{row} * inputs + i] : 0;
    }
  } else {
    for (int i = 8 * ThreadIndex(); i < stride; i += 8 * kRowThreads) {
      static_cast<uint4*>(padded)[(start + i) / 8] = LoadInputs<kType>(args, row, i);
    }
  }
}

__global__ __launch_bounds__(kRowThreads) void DeliverRows(MatmulArgs args, const float* sums) {
  const int row = static_cast<int>(blockIdx.y);
  const int output = static_cast<int>(blockIdx.x) * kRowThreads + ThreadIndex();
  if (output >= args.weights.outputs) return;
  Deliver(args, row, output, sums[int64_t{row} * args.weights.outputs + output]);
}

// A warp takes 16 outputs by 16 inputs, so that it reads whole lines and writes whole sectors.
template <int kBits>
__global__ __launch_bounds__(kThreads) void Expand(MatrixView matrix, int first_output, int count,
                                                   uint4* rows) {
  const int row = static_cast<int>(blockIdx.y) * kTileOutputs + Lane() / 2;
  const int first = 8 * (2 * (static_cast<int>(blockIdx.x) * kWarps + WarpIndex()) + Lane() % 2);
  if (row >= count || first >= matrix.inputs) return;
  EightWeights<kBits> weights;
  weights.Load(matrix, first_output + row, first);
  rows[(int64_t{row} * matrix.inputs + first) / 8] = weights.Operand(matrix, first);
}

template <Type kType, int kBits = 16>
cudaError_t LaunchOnTensorCores(const MatmulArgs& args, cudaStream_t stream) {
  constexpr int kWide = 4;
  const bool few = args.rows <= kTileRows;
  const dim3 blocks(Pieces(args.weights.outputs, kTileOutputs),
                    Pieces(args.rows, kWide * kTileRows));
  return Launch(
      few ? MultiplyOnTensorCores<kType, kBits, 1> : MultiplyOnTensorCores<kType, kBits, kWide>,
      {blocks, kThreads}, stream, args);
}

}  // namespace

cudaError_t LaunchMatmul(const MatmulArgs& args, cudaStream_t stream) {
  if (args.weights.panel.format.bits > 0) {
    return WithBitsOf(args.weights, [&](auto bits) {
      return LaunchOnTensorCores<Type::kBf16, bits.value>(args, stream);
    });
  }
  if (args.weights.type == Type::kBf16) return LaunchOnTensorCores<Type::kBf16>(args, stream);
  if (args.weights.type == Type::kF16) return LaunchOnTensorCores<Type::kF16>(args, stream);
  return Launch(MultiplyFloats, {dim3(Pieces(args.weights.outputs, kWarps), args.rows), kThreads},
                stream, args);
}

cudaError_t LaunchPadRows(const MatmulArgs& args, int first_row, int padded_rows, void* padded,
                          cudaStream_t stream) {
  const auto kernel = args.weights.type == Type::kBf16  ? PadRows<Type::kBf16>
                      : args.weights.type == Type::kF16 ? PadRows<Type::kF16>
                                                        : PadRows<Type::kF32>;
  return Launch(kernel, {dim3(padded_rows), kRowThreads}, stream, args, first_row, padded);
}

cudaError_t LaunchExpand(const MatrixView& matrix, int first_output, int count, void* rows,
                         cudaStream_t stream) {
  const dim3 blocks(Pieces(matrix.inputs, 16 * kWarps), Pieces(count, kTileOutputs));
  return WithBitsOf(matrix, [&](auto bits) {
    return Launch(Expand<bits.value>, {blocks, kThreads}, stream, matrix, first_output, count,
                  static_cast<uint4*>(rows));
  });
}

cudaError_t LaunchDeliver(const MatmulArgs& args, const float* sums, cudaStream_t stream) {
  return Launch(DeliverRows,
                {dim3(Pieces(args.weights.outputs, kRowThreads), args.rows), kRowThreads}, stream,
                args, sums);
}

}  // namespace longhaul::cuda
