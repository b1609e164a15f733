#include "engine/model/transformer.h"

#include <algorithm>
#include <utility>

#include "io/check.h"
#include "kernels/integers.h"

namespace longhaul {
namespace {

int64_t SliceRows(int64_t step_rows) { return CeilDiv(step_rows, 24); }

int64_t PartialsBytes(const Setup& setup, int64_t rows) {
  return std::max(setup.backend().PartialsBytes(setup.reading_shape, rows),
                  setup.backend().PartialsBytes(setup.shape, std::min(rows, setup.steps.rows)));
}

// The logits are never made by a step that reads, which alone needs room for its outputs.
int64_t WorkspaceBytes(const Setup& setup, int64_t rows) {
  const ModelSpec& spec = setup.spec;
  return setup.backend().ProductWorkspaceBytes(
      rows, std::max({spec.hidden, spec.intermediate, spec.heads * spec.head_dim}),
      std::max({spec.hidden, 2 * spec.intermediate, setup.shape.row_floats()}));
}

}  // namespace

Transformer::Scratch::Scratch(Arena& arena, const Setup& setup, int64_t rows)
    : residual(arena.Take<float>(rows * setup.spec.hidden)),
      normed(arena.Take<float>(rows * setup.spec.hidden)),
      projections(arena.Take<float>(rows * setup.shape.row_floats())),
      partials(arena.Take<std::byte>(PartialsBytes(setup, rows))),
      attended(arena.Take<float>(rows * setup.spec.heads * setup.spec.head_dim)),
      log_sums(arena.Take<float>(rows * setup.spec.heads)),
      gate_up(arena.Take<float>(rows * 2 * setup.spec.intermediate)),
      gated(arena.Take<float>(rows * setup.spec.intermediate)),
      logits(arena.Take<float>(SliceRows(rows) * setup.spec.vocab)),
      workspace(arena.Take<std::byte>(WorkspaceBytes(setup, rows))) {}

int64_t Transformer::Scratch::Bytes(const Setup& setup, int64_t rows) {
  Arena arena;
  Scratch{arena, setup, rows};
  return arena.used_bytes();
}

int64_t Transformer::DeviceBytes(const Setup& setup, int64_t step_rows, int64_t stripes) {
  return Scratch::Bytes(setup, step_rows) +
         setup.backend().SelectWorkspaceBytes(setup.shape, stripes);
}

int64_t Transformer::HostBytes(const Setup& setup, int64_t step_rows, int64_t stripes) {
  return setup.spec.vocab * int64_t{sizeof(float)} +
         BlockAttention::HostBytes(setup.shape, setup.rules, step_rows, stripes);
}

Transformer::Transformer(const Setup& setup, Weights weights, int64_t step_rows)
    : setup_(setup),
      backend_(setup.backend()),
      weights_(std::move(weights)),
      step_rows_(step_rows),
      scratch_memory_(setup.device(), Scratch::Bytes(setup, step_rows), "scratch"),
      scratch_([&] {
        Arena arena(scratch_memory_.data());
        return Scratch(arena, setup, step_rows);
      }()),
      selector_(setup.device(), backend_, setup.shape, setup.rules, setup.spec.layers, step_rows),
      attention_(backend_, setup.shape, setup.rules, selector_, step_rows),
      targets_(step_rows),
      target_blocks_(step_rows * setup.spec.kv_heads),
      host_logits_(setup.spec.vocab) {}

int64_t Transformer::MostRows(int64_t position, bool reading) const {
  const int64_t unit = reading ? setup_.steps.reading_rows : 0;
  return std::min(step_rows_, unit > 0 ? unit - position % unit : setup_.steps.rows);
}

void Transformer::Forward(std::span<const Span> spans, bool logits, CopyProbe* probe) {
  rows_ = slice_begin_ = slice_end_ = 0;
  reading_position_.reset();
  // The last layer's output goes only to the logits, but its attention also votes, or is probed.
  bool whole = logits || probe != nullptr;
  for (const Span& span : spans) {
    const int64_t rows = std::ssize(span.tokens);
    LONGHAUL_CHECK(rows > 0 && rows_ + rows <= MostRows(span.track->kv.tokens(), span.reading));
    if (span.reading && setup_.steps.reading_rows > 0) {
      LONGHAUL_CHECK(spans.size() == 1);
      reading_position_ = span.track->kv.tokens();
    }
    span.track->kv.Prepare(rows);
    backend_.Embed(weights_.embedding, span.tokens, scratch_.residual + rows_ * setup_.spec.hidden);
    rows_ += rows;
    whole = whole || span.reach == Reach::kRetrieve;
  }
  for (int64_t layer = 0; layer < setup_.spec.layers; ++layer) {
    StoreKv(spans, layer);
    if (!whole && layer + 1 == setup_.spec.layers) break;
    Attend(spans, layer, probe);
    FeedForward(weights_.layers[layer]);
  }
  for (const Span& span : spans) {
    if (span.reach == Reach::kRetrieve) selector_.Finish(*span.track, std::ssize(span.tokens));
    span.track->kv.Commit(std::ssize(span.tokens));
  }
  if (!logits) rows_ = 0;
}

void Transformer::StoreKv(std::span<const Span> spans, int64_t layer) {
  const ModelSpec& spec = setup_.spec;
  const LayerWeights& weights = weights_.layers[layer];
  backend_.RmsNorm(scratch_.residual, rows_, spec.hidden, weights.attention_norm, spec.norm_epsilon,
                   scratch_.normed);
  Project(scratch_.normed, weights.qkv, scratch_.projections, false);
  int64_t row = 0;
  for (const Span& span : spans) {
    const Sequence& kv = span.track->kv;
    for (int64_t i = 0; i < std::ssize(span.tokens); ++i, ++row) {
      const int64_t position = kv.tokens() + i;
      const auto blocks = std::span(target_blocks_).subspan(row * spec.kv_heads, spec.kv_heads);
      for (int64_t head = 0; head < spec.kv_heads; ++head) {
        blocks[head] = kv.Data(position / setup_.shape.block_tokens, layer * spec.kv_heads + head);
      }
      targets_[row] = {position, blocks};
    }
  }
  backend_.AppendKv(setup_.shape, weights.head_norms, scratch_.projections,
                    std::span(targets_).first(rows_));
}

void Transformer::Attend(std::span<const Span> spans, int64_t layer, CopyProbe* probe) {
  const HeadShape& shape = reading_position_ ? setup_.reading_shape : setup_.shape;
  backend_.BeginAttention(shape, rows_, scratch_.partials);
  int64_t row = 0;
  for (const Span& span : spans) {
    attention_.Attend(shape, span, row, layer,
                      {.projections = scratch_.projections,
                       .partials = scratch_.partials,
                       .sliding_tokens = setup_.spec.sliding_window[layer]});
    row += std::ssize(span.tokens);
  }
  backend_.FinishAttention(shape, rows_, scratch_.partials, scratch_.attended,
                           probe != nullptr ? scratch_.log_sums : nullptr);
  if (probe != nullptr) {
    probe->Observe(layer, spans.front().track->kv.tokens(), std::ssize(spans.front().tokens),
                   scratch_.projections, scratch_.log_sums);
  }
  Project(scratch_.attended, weights_.layers[layer].output, scratch_.residual, true);
}

void Transformer::FeedForward(const LayerWeights& layer) {
  const ModelSpec& spec = setup_.spec;
  backend_.RmsNorm(scratch_.residual, rows_, spec.hidden, layer.mlp_norm, spec.norm_epsilon,
                   scratch_.normed);
  Project(scratch_.normed, layer.gate_up, scratch_.gate_up, false);
  backend_.Gate(scratch_.gate_up, rows_, spec.intermediate, scratch_.gated);
  Project(scratch_.gated, layer.down, scratch_.residual, true);
}

const float* Transformer::DeviceLogits(int64_t row) {
  LONGHAUL_CHECK(row >= 0 && row < rows_);
  const ModelSpec& spec = setup_.spec;
  if (row < slice_begin_ || row >= slice_end_) {
    slice_begin_ = row;
    slice_end_ = std::min(rows_, row + SliceRows(step_rows_));
    backend_.RmsNorm(scratch_.residual + row * spec.hidden, slice_end_ - row, spec.hidden,
                     weights_.final_norm, spec.norm_epsilon, scratch_.normed);
    backend_.Multiply({.in = scratch_.normed,
                       .rows = slice_end_ - row,
                       .weights = weights_.head,
                       .out = scratch_.logits,
                       .workspace = scratch_.workspace});
  }
  return scratch_.logits + (row - slice_begin_) * spec.vocab;
}

std::span<const float> Transformer::Logits(int64_t row) {
  setup_.device().CopyOut(host_logits_.data(), DeviceLogits(row),
                          setup_.spec.vocab * int64_t{sizeof(float)});
  return host_logits_;
}

void Transformer::Project(const float* in, const Linear& linear, float* out, bool accumulate) {
  backend_.Multiply({.in = in,
                     .rows = rows_,
                     .weights = linear.matrix,
                     .bias = linear.bias,
                     .out = out,
                     .accumulate = accumulate,
                     .workspace = scratch_.workspace,
                     .reading_position = reading_position_});
}

}  // namespace longhaul
