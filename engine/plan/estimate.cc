#include "engine/plan/estimate.h"

#include <algorithm>
#include <vector>

#include "engine/common/stopwatch.h"
#include "kernels/integers.h"

namespace longhaul {
namespace {

// More than a processor's caches, so that one row's product runs at the speed of memory.
constexpr int64_t kMatrixBytes = 192 << 20;

// The median of a few runs.
template <typename Work>
double Seconds(Device& device, const Work& work) {
  std::vector<double> times;
  for (const Stopwatch total; times.size() < 3 || total.seconds() < 0.1;) {
    const Stopwatch one;
    work();
    device.Synchronize();
    times.push_back(one.seconds());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

Buffer Zeros(Device& device, int64_t bytes) {
  Buffer buffer(device, bytes, "timing the kernels");
  device.Zero(buffer.bytes());
  return buffer;
}

int64_t PrefillRows(const Setup& setup) { return std::max<int64_t>(96, setup.steps.prefill_rows); }

int64_t ItemBytes(const std::vector<Plan::Item>& items, std::string_view name) {
  for (const Plan::Item& item : items) {
    if (item.name == name) return item.bytes;
  }
  return 0;
}

// Where the kernels run.
int64_t ItemBytes(const Plan& plan, std::string_view name) {
  return ItemBytes(plan.device_memory.empty() ? plan.memory : plan.device_memory, name);
}

// Seconds per weight and row.
double TimeMatmul(const Setup& setup, DType type, int64_t rows, int64_t matrix_bytes) {
  Matrix matrix = {.type = type, .inputs = setup.spec.hidden};
  matrix.outputs = CeilDiv(matrix_bytes, BytesOf(type, matrix.inputs));
  const Buffer weights = Zeros(setup.device(), setup.backend().MatrixBytes(matrix));
  const Buffer in = Zeros(setup.device(), rows * matrix.inputs * 4);
  const Buffer out = Zeros(setup.device(), rows * matrix.outputs * 4);
  const Buffer workspace = Zeros(
      setup.device(),
      setup.backend().MatmulWorkspaceBytes(rows, matrix.inputs, rows > 1 ? matrix.outputs : 0));
  matrix.data = weights.data();
  const Matmul matmul = {in.As<float>(),   rows,
                         matrix,           nullptr,
                         out.As<float>(),  false,
                         workspace.data(), rows > 1 ? std::optional<int64_t>(0) : std::nullopt};
  return Seconds(setup.device(), [&] { setup.backend().Multiply(matmul); }) /
         static_cast<double>(rows * matrix.outputs * matrix.inputs);
}

// Seconds per row, key and layer.
double TimeAttention(const Setup& setup) {
  constexpr int64_t kBlocks = 16;
  const HeadShape& shape = setup.prefill_shape;
  const int64_t rows = PrefillRows(setup);
  const Buffer block = Zeros(setup.device(), shape.block_bytes());
  const Buffer projections = Zeros(setup.device(), rows * shape.row_floats() * 4);
  const Buffer partials = Zeros(setup.device(), setup.backend().PartialsBytes(shape, rows));
  const std::vector<BlockRef> blocks(kBlocks, {block.data()});
  std::vector<AttentionTask> tasks;
  for (int64_t head = 0; head < shape.kv_heads; ++head) {
    for (int64_t row = 0; row < rows; row += 8) {
      tasks.push_back({head, 0, row, 8, shape.block_tokens, blocks});
    }
  }
  return Seconds(
             setup.device(),
             [&] {
               setup.backend().BeginAttention(shape, rows, partials.data());
               setup.backend().Attend(shape, {projections.As<float>(), partials.data(), 0, tasks});
             }) /
         static_cast<double>(rows * kBlocks * shape.block_tokens);
}

// Seconds per byte.
double TimeUpload(const Setup& setup) {
  constexpr int64_t kBytes = 16 << 20;
  const Buffer from = Zeros(setup.host(), kBytes);
  const Buffer to(setup.device(), kBytes, "timing the bus");
  return Seconds(setup.device(), [&] { setup.device().link()->Upload(to.data(), from.bytes()); }) /
         kBytes;
}

}  // namespace

ReadSpeeds::ReadSpeeds(const Setup& setup, const WeightSizes& weights, const Plan& plan)
    : setup_(setup) {
  const ModelSpec& spec = setup.spec;
  const DType type = weights.usual_type;
  const int64_t weights_bytes = ItemBytes(plan, "weights");
  const int64_t sample_bytes = plan.device_memory.empty() ? 4 << 20 : 64 << 20;
  token_s_ = static_cast<double>(spec.LayerParameters()) *
             TimeMatmul(setup, type, PrefillRows(setup), std::min(weights_bytes, sample_bytes));
  key_s_ = TimeAttention(setup) *
           static_cast<double>(std::ranges::count_if(
               setup.lanes, [](const LayerLanes& layer) { return layer.count > 0; }));
  if (plan.streamed_layers > 0) {
    stream_s_ = static_cast<double>(ItemBytes(plan.memory, "weights")) * TimeUpload(setup);
  }
}

double ReadSpeeds::near_keys() const {
  const AttentionPolicy& policy = setup_.policy;
  return static_cast<double>((policy.retention.sink_stripes + policy.retention.window_stripes + 1) *
                             policy.block_tokens);
}

double ReadSpeeds::far_keys() const {
  return static_cast<double>(setup_.policy.top_k * setup_.policy.block_tokens);
}

double ReadSpeeds::Seconds(int64_t tokens, AttentionMode mode) const {
  const auto all = static_cast<double>(tokens);
  const auto exact = static_cast<double>(std::min(tokens, setup_.policy.ExactEnd(mode)));
  const double keys = exact * exact / 2 +
                      (all - exact) * (near_keys() + (setup_.policy.first_chunk ? far_keys() : 0));
  // Several GPUs read at once, at the pace of the one with the most layers.
  const double share =
      static_cast<double>(std::ranges::max(setup_.partitions, {}, &Partition::layers).layers()) /
      static_cast<double>(setup_.spec.layer_count());
  return std::max(share * (all * token_s_ + keys * key_s_),
                  all / static_cast<double>(PrefillRows(setup_)) * stream_s_);
}

Speeds::Speeds(const Setup& setup, const WeightSizes& weights, const Plan& plan)
    : ReadSpeeds(setup, weights, plan), step_bytes_(weights.step_bytes) {
  const DType type = weights.usual_type;
  const int64_t hidden = setup.spec.hidden;
  byte_s_ = TimeMatmul(setup, type, 1, std::min(ItemBytes(plan, "weights"), kMatrixBytes)) *
            static_cast<double>(hidden) / static_cast<double>(BytesOf(type, hidden));
}

void Speeds::Estimate(AttentionMode mode, Plan& plan) const {
  plan.read_s = Seconds(plan.tokens, mode);

  // Decoding streams the weights and the index, and pays for its keys in bytes and in arithmetic.
  const bool retrieves = plan.tokens > setup_.policy.ExactEnd(mode);
  const double keys = retrieves ? near_keys() + far_keys() : static_cast<double>(plan.tokens);
  const double bytes =
      static_cast<double>((retrieves ? ItemBytes(plan, "index") : 0) + step_bytes_) +
      keys * static_cast<double>(setup_.geometry.token_bytes());
  plan.decode_tokens_per_s = 1 / std::max(bytes * byte_s_ + keys * key_s_, stream_s_);
}

}  // namespace longhaul
