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
      std::max(rows, ExpertLayer::Sizes(spec.layers, rows).visits),
      std::max({spec.hidden, spec.WidestMlp(), spec.heads * spec.head_dim}),
      std::max({spec.hidden, 2 * spec.WidestMlp(), setup.shape.row_floats(), spec.Experts()}));
}

}  // namespace

ModelRunner::Scratch::Scratch(Arena& arena, const Setup& setup, int64_t rows)
    : residual(arena.Take<float>(rows * setup.spec.hidden)),
      normed(arena.Take<float>(rows * setup.spec.hidden)),
      attention(arena, setup.shape, rows, PartialsBytes(setup, rows)),
      mlp(arena, rows, setup.spec.WidestMlp()),
      experts(arena, {setup.spec.layers, rows}, setup.spec.hidden),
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
          CopyProbe::HostBytes(setup.shape, setup.spec.layer_count(), workload.calibration_tokens));
}

int64_t ModelRunner::DeviceBytes(const Setup& setup, int64_t step_rows, int64_t stripes) {
  return Scratch::Bytes(setup, step_rows) +
         setup.backend().SelectWorkspaceBytes(setup.shape, stripes);
}

int64_t ModelRunner::HostBytes(const Setup& setup, int64_t step_rows) {
  return setup.spec.vocab * int64_t{sizeof(float)} +
         ExpertLayer::Sizes(setup.spec.layers, step_rows).HostBytes() +
         Selector::HostBytes(setup.shape, setup.policy, setup.spec.layer_count(), step_rows,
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
      attention_(backend_, setup.shape, setup.policy, batch_, selector_, scratch_.attention,
                 step_rows),
      experts_(setup.device(), {setup.spec.layers, step_rows}, scratch_.experts),
      host_logits_(setup.spec.vocab) {}

int64_t ModelRunner::MostRows(int64_t position, bool prefill) const {
  const int64_t unit = prefill ? setup_.steps.prefill_rows : 0;
  return std::min(step_rows_, unit > 0 ? unit - position % unit : setup_.steps.rows);
}

void ModelRunner::Forward(std::span<const Span> spans, CopyProbe* probe) {
  ResidualStream stream = {.backend = backend_,
                           .hidden = setup_.spec.hidden,
                           .residual = scratch_.residual,
                           .normed = scratch_.normed,
                           .workspace = scratch_.workspace};
  slice_begin_ = slice_end_ = 0;
  logit_rows_.clear();
  // The last layer's output goes only to the logits, but its attention also votes, or is probed.
  bool whole = probe != nullptr;
  for (const Span& span : spans) {
    if (span.prefill && setup_.steps.prefill_rows > 0) {
      LONGHAUL_CHECK(spans.size() == 1);
      stream.prefill_position = span.seq->kv.tokens();
    }
    for (int64_t row = std::ssize(span.tokens) - span.logit_tokens; row < span.rows(); ++row) {
      logit_rows_.push_back(stream.rows + row);
    }
    stream.rows += span.rows();
    LONGHAUL_CHECK(stream.rows <= MostRows(span.seq->kv.tokens(), span.prefill));
    whole = whole || Selects(span.mode) || !logit_rows_.empty();
  }
  batch_.Begin(spans);
  RunLayers(stream, whole, probe);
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

void ModelRunner::RunLayers(const ResidualStream& stream, bool whole, CopyProbe* probe) {
  const ModelSpec& spec = setup_.spec;
  backend_.Embed(weights_.shared().embedding, batch_.tokens(), stream.residual);
  if (spec.embedding_scale != 1) {
    backend_.Scale({.data = stream.residual,
                    .rows = stream.rows,
                    .width = spec.hidden,
                    .stride = spec.hidden,
                    .factor = spec.embedding_scale});
  }
  const std::vector<HeadShape>& shapes =
      stream.prefill_position ? setup_.prefill_layer_shapes : setup_.layer_shapes;
  for (int64_t i = 0; i < spec.layer_count(); ++i) {
    const AttentionLayer::Layer layer = {i, spec.layers[i], shapes[i], weights_.Use(i)};
    attention_.StoreKv(layer, stream);
    if (!whole && i + 1 == spec.layer_count()) break;
    attention_.Attend(layer, stream, probe);
    if (layer.spec.mlp.experts.count > 0) {
      experts_.Forward(i, layer.spec, layer.weights, weights_.experts(), stream);
    } else {
      scratch_.mlp.Forward(layer.spec, layer.weights, stream);
    }
  }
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

}  // namespace longhaul
