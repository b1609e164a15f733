#include "engine/model/runner.h"

#include <algorithm>
#include <utility>

#include "io/check.h"
#include "kernels/integers.h"

namespace longhaul {
namespace {

int64_t SliceRows(int64_t step_rows) { return CeilDiv(step_rows, 12); }

// A branch costs a stripe of memory, so the narrowest steps verify only single paths.
DraftRoom RoomFor(const Setup& setup, int64_t step_rows) {
  if (setup.config.speculation.mode == "off") return {};
  const int64_t rows = std::min<int64_t>({step_rows, setup.steps.rows, 64}) - 1;
  return {rows, rows / 8};
}

int64_t PartialsBytes(const Setup& setup, int64_t rows) {
  return std::max(setup.backend().PartialsBytes(setup.prefill_shape, rows),
                  setup.backend().PartialsBytes(setup.shape, std::min(rows, setup.steps.rows)));
}

// The head's product never runs as a reading product, which alone needs room for its outputs.
int64_t WorkspaceBytes(const Setup& setup, int64_t rows) {
  const ModelSpec& spec = setup.spec;
  return setup.backend().MatmulWorkspaceBytes(
      rows, std::max({spec.hidden, spec.intermediate, spec.heads * spec.head_dim}),
      std::max({spec.hidden, 2 * spec.intermediate, setup.shape.row_floats()}));
}

}  // namespace

ModelRunner::Scratch::Scratch(Arena& arena, const Setup& setup, int64_t rows)
    : residual(arena.Take<float>(rows * setup.spec.hidden)),
      normed(arena.Take<float>(rows * setup.spec.hidden)),
      projections(arena.Take<float>(rows * setup.shape.row_floats())),
      partials(arena.Take<std::byte>(PartialsBytes(setup, rows))),
      attended(arena.Take<float>(rows * setup.spec.heads * setup.spec.head_dim)),
      log_sums(arena.Take<float>(rows * setup.spec.heads)),
      gate_up(arena.Take<float>(rows * 2 * setup.spec.intermediate)),
      gated(arena.Take<float>(rows * setup.spec.intermediate)),
      logits(arena.Take<float>(SliceRows(rows) * setup.spec.vocab)),
      workspace(arena.Take<std::byte>(WorkspaceBytes(setup, rows))),
      spare_stripes(arena.Take<std::byte>(RoomFor(setup, rows).branches * setup.geometry.lanes *
                                          setup.geometry.block_bytes)) {}

int64_t ModelRunner::Scratch::Bytes(const Setup& setup, int64_t rows) {
  Arena arena;
  Scratch{arena, setup, rows};
  return arena.used_bytes();
}

void ModelRunner::Declare(const Setup& setup, const Workload& workload, MemoryNeeds& needs) {
  needs.OnDevice("scratch", DeviceBytes(setup, workload.step_rows, workload.longest_stripes));
  needs.OnHost(
      "scratch",
      HostBytes(setup, workload.step_rows) +
          workload.voices() * setup.geometry.lanes * setup.policy.top_k * int64_t{sizeof(Choice)} +
          CopyProbe::HostBytes(setup.shape, setup.spec.layers, workload.calibration_tokens));
}

int64_t ModelRunner::DeviceBytes(const Setup& setup, int64_t step_rows, int64_t stripes) {
  return Scratch::Bytes(setup, step_rows) +
         setup.backend().SelectWorkspaceBytes(setup.shape, stripes);
}

int64_t ModelRunner::HostBytes(const Setup& setup, int64_t step_rows) {
  return setup.spec.vocab * int64_t{sizeof(float)} +
         Selector::HostBytes(setup.shape, setup.policy, setup.spec.layers, step_rows,
                             RoomFor(setup, step_rows)) +
         BlockAttention::HostBytes(setup.shape, setup.policy, step_rows);
}

ModelRunner::ModelRunner(const Setup& setup, Weights weights, int64_t step_rows)
    : setup_(setup),
      backend_(setup.backend()),
      weights_(std::move(weights)),
      step_rows_(step_rows),
      scratch_memory_(setup.device(), Scratch::Bytes(setup, step_rows), "scratch"),
      scratch_([&] {
        Arena arena(scratch_memory_.data());
        return Scratch(arena, setup, step_rows);
      }()),
      batch_(setup.device(), setup.geometry, step_rows, RoomFor(setup, step_rows),
             scratch_.spare_stripes),
      selector_(setup.device(), backend_, setup.layer_shapes, setup.policy, batch_),
      attention_(backend_, setup.shape, setup.policy, batch_, selector_, step_rows),
      targets_(step_rows),
      target_blocks_(step_rows * setup.spec.kv_heads),
      host_logits_(setup.spec.vocab) {}

int64_t ModelRunner::MostRows(int64_t position, bool prefill) const {
  const int64_t unit = prefill ? setup_.steps.prefill_rows : 0;
  return std::min(step_rows_, unit > 0 ? unit - position % unit : setup_.steps.rows);
}

void ModelRunner::Forward(std::span<const Span> spans, CopyProbe* probe) {
  rows_ = slice_begin_ = slice_end_ = 0;
  prefill_position_.reset();
  logit_rows_.clear();
  // The last layer's output goes only to the logits, but its attention also votes, or is probed.
  bool whole = probe != nullptr;
  for (const Span& span : spans) {
    if (span.prefill && setup_.steps.prefill_rows > 0) {
      LONGHAUL_CHECK(spans.size() == 1);
      prefill_position_ = span.seq->kv.tokens();
    }
    for (int64_t row = std::ssize(span.tokens) - span.logit_tokens; row < span.rows(); ++row) {
      logit_rows_.push_back(rows_ + row);
    }
    rows_ += span.rows();
    LONGHAUL_CHECK(rows_ <= MostRows(span.seq->kv.tokens(), span.prefill));
    whole = whole || Selects(span.mode) || !logit_rows_.empty();
  }
  batch_.Begin(spans);
  backend_.Embed(weights_.shared().embedding, batch_.tokens(), scratch_.residual);
  for (int64_t layer = 0; layer < setup_.spec.layers; ++layer) {
    const LayerWeights& weights = weights_.Use(layer);
    StoreKv(layer, weights);
    if (!whole && layer + 1 == setup_.spec.layers) break;
    Attend(layer, weights, probe);
    FeedForward(weights);
  }
  selector_.Finish();
  for (const Span& span : spans) {
    BlockTable& kv = span.seq->kv;
    kv.Append(std::ssize(span.tokens));
    if (!span.provisional && span.drafts.empty()) kv.Settle(kv.tokens());
  }
}

void ModelRunner::Keep(int64_t row) {
  selector_.Keep(row);
  batch_.Keep(row);
}

void ModelRunner::StoreKv(int64_t layer, const LayerWeights& weights) {
  const ModelSpec& spec = setup_.spec;
  backend_.RmsNorm(scratch_.residual, rows_, spec.hidden, weights.attention_norm, spec.norm_epsilon,
                   scratch_.normed);
  Project(scratch_.normed, weights.qkv, scratch_.projections, false);
  const int64_t first_lane = layer * spec.kv_heads;
  for (int64_t i = 0; i < rows_; ++i) {
    const BatchLayout::Row& row = batch_.rows()[i];
    const auto blocks = std::span(target_blocks_).subspan(i * spec.kv_heads, spec.kv_heads);
    for (int64_t head = 0; head < spec.kv_heads; ++head) {
      blocks[head] = row.group->Data(row.position / setup_.shape.block_tokens, first_lane + head);
    }
    targets_[i] = {row.position, blocks};
  }
  int64_t stored = 0;
  const auto store_before = [&](int64_t row) {
    backend_.AppendKv(setup_.shape, weights.head_norms,
                      scratch_.projections + stored * setup_.shape.row_floats(),
                      std::span(targets_).subspan(stored, row - stored));
    stored = row;
  };
  for (const RowGroup& group : batch_.groups()) {
    if (group.spare == nullptr) continue;
    store_before(group.first_row);
    batch_.StartBranch(group, first_lane, spec.kv_heads);
  }
  store_before(rows_);
}

void ModelRunner::Attend(int64_t layer, const LayerWeights& weights, CopyProbe* probe) {
  const HeadShape& shape = prefill_position_ ? setup_.prefill_shape : setup_.shape;
  backend_.BeginAttention(shape, rows_, scratch_.partials);
  selector_.Select(layer, scratch_.projections);
  attention_.Attend(shape, layer,
                    {.projections = scratch_.projections,
                     .partials = scratch_.partials,
                     .sliding_tokens = setup_.spec.sliding_window[layer],
                     .key_bias = weights.head_norms.key_bias});
  backend_.FinishAttention(shape, rows_, scratch_.partials, scratch_.attended,
                           probe != nullptr ? scratch_.log_sums : nullptr);
  if (probe != nullptr) {
    probe->Observe(layer, batch_.rows().front().position, rows_, scratch_.projections,
                   scratch_.log_sums);
  }
  Project(scratch_.attended, weights.output, scratch_.residual, true);
}

void ModelRunner::FeedForward(const LayerWeights& layer) {
  const ModelSpec& spec = setup_.spec;
  backend_.RmsNorm(scratch_.residual, rows_, spec.hidden, layer.mlp_norm, spec.norm_epsilon,
                   scratch_.normed);
  Project(scratch_.normed, layer.gate_up, scratch_.gate_up, false);
  backend_.Gate(scratch_.gate_up, rows_, spec.intermediate, scratch_.gated);
  Project(scratch_.gated, layer.down, scratch_.residual, true);
}

float* ModelRunner::DeviceLogits(int64_t row) {
  const int64_t at =
      std::lower_bound(logit_rows_.begin(), logit_rows_.end(), row) - logit_rows_.begin();
  LONGHAUL_CHECK(at < std::ssize(logit_rows_) && logit_rows_[at] == row);
  const ModelSpec& spec = setup_.spec;
  if (at < slice_begin_ || at >= slice_end_) {
    slice_begin_ = at;
    slice_end_ = std::min(std::ssize(logit_rows_), at + SliceRows(step_rows_));
    // Normalising gathers the rows, a run of neighbours at a time.
    for (int64_t first = at, end = at + 1; first < slice_end_; first = end++) {
      while (end < slice_end_ && logit_rows_[end] == logit_rows_[end - 1] + 1) ++end;
      backend_.RmsNorm(scratch_.residual + logit_rows_[first] * spec.hidden, end - first,
                       spec.hidden, weights_.shared().final_norm, spec.norm_epsilon,
                       scratch_.normed + (first - at) * spec.hidden);
    }
    backend_.Multiply({.in = scratch_.normed,
                       .rows = slice_end_ - at,
                       .weights = weights_.shared().head,
                       .out = scratch_.logits,
                       .workspace = scratch_.workspace});
  }
  return scratch_.logits + (at - slice_begin_) * spec.vocab;
}

std::span<const float> ModelRunner::Logits(int64_t row) {
  setup_.device().CopyOut(host_logits_.data(), DeviceLogits(row),
                          setup_.spec.vocab * int64_t{sizeof(float)});
  return host_logits_;
}

void ModelRunner::Project(const float* in, const Linear& linear, float* out, bool accumulate) {
  int64_t first = 0;
  for (const Matrix& matrix : linear.matrices) {
    backend_.Multiply({.in = in,
                       .rows = rows_,
                       .weights = matrix,
                       .bias = linear.bias == nullptr ? nullptr : linear.bias + first,
                       .out = out + first,
                       .accumulate = accumulate,
                       .workspace = scratch_.workspace,
                       .prefill_position = prefill_position_,
                       .out_stride = linear.outputs});
    first += matrix.outputs;
  }
}

}  // namespace longhaul
