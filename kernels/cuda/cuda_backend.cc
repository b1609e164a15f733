// Turns each operation's views into a kernel's arguments and lists, and records it. None waits.
#include "kernels/cuda/cuda_backend.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cuda/attention_kernels.h"
#include "kernels/cuda/cuda_sampler.h"
#include "kernels/cuda/kernel_views.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/matmul_kernels.h"
#include "kernels/cuda/recurrent_kernels.h"
#include "kernels/cuda/selection_kernels.h"
#include "kernels/quantised_packing.h"

namespace longhaul::cuda {
namespace {

// Reading takes enough rows to fill a large GPU's tensor cores. Asking takes few, and splits each
// list sixteen ways to get as many thread blocks.
constexpr BatchLimits kSteps = {
    .rows = 64, .sets = kMostSets, .prefill_rows = MatmulKernels::kPrefillRows, .prefill_sets = 2};

int64_t PanelBytes(const Matrix& matrix) {
  return QuantPanel(TraitsOf(matrix.type).format).Bytes(matrix.inputs);
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(std::shared_ptr<CudaDevice> device, const cudaDeviceProp& properties)
      : device_(std::move(device)),
        matmuls_(*device_, properties),
        attention_(*device_),
        selection_(*device_),
        recurrent_(*device_),
        sampling_(*device_),
        name_(fmt::format("{}, cuBLAS {}", properties.name, matmuls_.blas_version())) {}

  // cuBLAS has to end on the GPU where it began.
  ~CudaBackend() override { cudaSetDevice(device_->ordinal()); }

  std::string name() const override { return name_; }
  BatchLimits batch_limits() const override { return kSteps; }

  int64_t MatrixBytes(const Matrix& matrix) const override {
    if (IsQuantised(matrix.type))
      return CeilDiv(matrix.outputs, QuantPanel::kOutputs) * PanelBytes(matrix);
    return RoundUp(matrix.outputs, MatrixView::kOutputUnit) * StrideOf(matrix.inputs) *
           SizeOf(matrix.type);
  }

  int64_t MatmulWorkspaceBytes(int64_t /*rows*/, int64_t inputs, int64_t outputs) const override {
    return matmuls_.WorkspaceBytes(inputs, outputs);
  }

  int64_t PartialsBytes(const HeadShape& shape, int64_t rows) const override {
    return rows * shape.heads * shape.sets * (kPartialHeader + shape.head_dim) * 4;
  }

  int64_t StripBytes(const HeadShape& shape, bool per_token) const override {
    return kPageBlocks * RepresentativesOf(shape, per_token) * (shape.index_channels() / 2 + 2);
  }

  int64_t SelectWorkspaceBytes(const HeadShape& shape, int64_t blocks) const override {
    return SelectionKernels::WorkspaceBytes(shape, blocks);
  }

  void Pack(const Matrix& matrix, int64_t first_output, std::span<const std::byte> rows) override {
    const int64_t row_bytes = BytesOf(matrix.type, matrix.inputs);
    if (IsQuantised(matrix.type)) {
      const int64_t panel_bytes = PanelBytes(matrix);
      std::vector<std::byte> panel(panel_bytes);
      for (int64_t at = first_output / QuantPanel::kOutputs; !rows.empty(); ++at) {
        const int64_t bytes = std::min(std::ssize(rows), QuantPanel::kOutputs * row_bytes);
        PackPanel(matrix.type, matrix.inputs, rows.first(bytes), panel.data());
        device_->CopyIn(matrix.data + at * panel_bytes, panel.data(), panel_bytes);
        rows = rows.subspan(bytes);
      }
      return;
    }
    const int64_t stride_bytes = StrideOf(matrix.inputs) * SizeOf(matrix.type);
    std::vector<std::byte> padded;
    if (stride_bytes != row_bytes) {
      padded.resize(rows.size() / row_bytes * stride_bytes);
      for (int64_t row = 0; row < std::ssize(rows) / row_bytes; ++row) {
        std::copy_n(&rows[row * row_bytes], row_bytes, &padded[row * stride_bytes]);
      }
      rows = padded;
    }
    device_->CopyIn(matrix.data + first_output * stride_bytes, rows.data(), std::ssize(rows));
  }

  void Embed(const Matrix& table, std::span<const int32_t> tokens, float* out) override {
    Recording& to = device_->Record(Recording::BytesOf(tokens));
    LaunchEmbed(ViewOf(table), to.Add(tokens), Narrow(std::ssize(tokens)), out, to);
  }

  void RmsNorm(const float* in, int64_t rows, int64_t width, const float* weight, float epsilon,
               float* out) override {
    LaunchRmsNorm(in, Narrow(rows), Narrow(width), weight, epsilon, out, false, device_->Record());
  }

  void AddRmsNorm(float* in, int64_t rows, int64_t width, const float* weight, float epsilon,
                  float* out) override {
    LaunchRmsNorm(in, Narrow(rows), Narrow(width), weight, epsilon, out, true, device_->Record());
  }

  void Scale(const Gain& gain) override {
    LaunchScale({gain.data, Narrow(gain.rows), Narrow(gain.width), Narrow(gain.stride), gain.factor,
                 Narrow(gain.period), Narrow(gain.leading), gain.learned},
                device_->Record());
  }

  void Multiply(const Matmul& matmul) override { matmuls_.Multiply(matmul, {}); }

  void MultiplyNormed(const InputNorm& norm, std::span<const Matmul> matmuls) override {
    if (!std::ranges::all_of(matmuls, MatmulKernels::Fuses))
      return Backend::MultiplyNormed(norm, matmuls);
    for (const Matmul& matmul : matmuls) matmuls_.Multiply(matmul, norm);
  }

  void RunMlp(const Mlp& mlp) override {
    if (!matmuls_.TryMlp(mlp)) Backend::RunMlp(mlp);
  }

  void Mix(const RowMix& mix) override {
    static_assert(sizeof(MixArgs::Term) == sizeof(RowMix::Term));
    Recording& to = device_->Record(Recording::BytesOf(mix.terms));
    LaunchMix({mix.in, reinterpret_cast<const MixArgs::Term*>(to.Add(mix.terms)), mix.out,
               mix.width, Narrow(mix.terms_per_row), mix.accumulate ? 1 : 0},
              Narrow(mix.rows()), to);
  }

  void Gate(const Gating& gating) override {
    LaunchGate({gating.gate.data, gating.up.data, gating.out, KindOf(gating.activation),
                Narrow(gating.gate.stride), Narrow(gating.up.stride), Narrow(gating.width)},
               Narrow(gating.rows), device_->Record());
  }

  void SoftCap(float* data, int64_t count, float cap) override {
    LaunchSoftCap(data, Narrow(count), cap, device_->Record());
  }

  void Convolve(const Convolution& convolution) override { recurrent_.Convolve(convolution); }
  void PrepareDelta(const DeltaShape& shape, const DeltaInputs& inputs) override {
    recurrent_.PrepareDelta(shape, inputs);
  }
  void RunDelta(const DeltaShape& shape, std::span<const DeltaRun> runs) override {
    recurrent_.RunDelta(shape, runs);
  }

  void AppendKv(const HeadShape& shape, const HeadNorms& norms, float* projections,
                std::span<const KvTarget> rows) override {
    attention_.AppendKv(shape, norms, projections, rows);
  }

  void BeginAttention(const HeadShape& shape, int64_t rows, std::byte* partials) override {
    LaunchClearPartials(HeadsOf(shape), Narrow(rows), reinterpret_cast<float*>(partials),
                        device_->Record());
  }

  void Attend(const HeadShape& shape, const AttentionPass& pass) override {
    attention_.Attend(shape, pass);
  }

  void FinishAttention(const HeadShape& shape, int64_t rows, const std::byte* partials,
                       const Attended& attended) override {
    LaunchMerge(HeadsOf(shape), Narrow(rows), reinterpret_cast<const float*>(partials),
                ViewOf(attended), device_->Record());
  }

  void AttendByLists(const HeadShape& shape, const ListPass& pass) override {
    attention_.AttendByLists(shape, pass);
  }

  void FitIndex(const HeadShape& shape, const BlockRef& block, int64_t blocks_before,
                float* statistics) override {
    Recording& to = device_->Record(kRopeBytes);
    LaunchFitIndex(HeadsOf(shape, to), ViewOf(block), Narrow(blocks_before), statistics, to);
  }

  void AddToIndex(const HeadShape& shape, std::span<const IndexEntry> entries) override {
    selection_.AddToIndex(shape, entries);
  }

  void Select(const HeadShape& shape, std::span<const Selection> selections,
              std::span<std::byte> workspace) override {
    selection_.Select(shape, selections, workspace);
  }

  std::unique_ptr<DeviceSampler> MakeSampler(const SamplingRule& rule) override {
    return sampling_.MakeSampler(rule);
  }

  void PickEach(std::span<const PickJob> jobs, Picked* picked) override {
    sampling_.PickEach(jobs, picked);
  }

 private:
  std::shared_ptr<CudaDevice> device_;
  MatmulKernels matmuls_;
  AttentionKernels attention_;
  SelectionKernels selection_;
  RecurrentKernels recurrent_;
  SamplingKernels sampling_;
  std::string name_;
};

}  // namespace

std::unique_ptr<Backend> MakeCudaBackend(std::shared_ptr<CudaDevice> device,
                                         const cudaDeviceProp& properties) {
  return std::make_unique<CudaBackend>(std::move(device), properties);
}

}  // namespace longhaul::cuda
