#include "engine/layers/attention_layer.h"

#include <algorithm>
#include <span>

namespace longhaul {

AttentionLayer::Scratch::Scratch(Arena& arena, const HeadShape& shape, int64_t rows,
                                 int64_t partials_bytes, bool gated)
    : projections(arena.Take<float>(rows * shape.row_floats())),
      partials(arena.Take<std::byte>(partials_bytes)),
      attended(arena.Take<float>(rows * shape.heads * shape.head_dim)),
      gates(arena.Take<float>(gated ? rows * shape.heads * shape.head_dim : 0)),
      log_sums(arena.Take<float>(rows * shape.heads)) {}

AttentionLayer::AttentionLayer(Backend& backend, const HeadShape& shape,
                               const AttentionPolicy& policy, BatchLayout& batch,
                               Selector& selector, const Scratch& scratch, int64_t step_rows)
    : policy_(policy),
      batch_(batch),
      selector_(selector),
      scratch_(scratch),
      lists_(policy, batch, selector),
      mapped_(backend, policy, batch, selector, lists_),
      waves_(backend, shape, policy, batch, selector, lists_, step_rows),
      targets_(step_rows),
      target_blocks_(step_rows * shape.kv_heads) {}

void AttentionLayer::Begin(const AttentionLayer* before) {
  lists_.Begin();
  mapped_.Begin(before != nullptr ? &before->mapped_ : nullptr);
}

void AttentionLayer::StoreKv(const Layer& layer, const ResidualStream& stream) {
  const LayerLanes& lanes = layer.lanes;
  const HeadShape& shape = lanes.shape;
  const HeadNorms& norms = layer.weights.head_norms;
  stream.Project(layer.weights.mixer_norm, layer.spec.norms.epsilon, layer.weights.input,
                 scratch_.projections);
  if (!shape.stores) {
    return stream.backend.RmsNorm(scratch_.projections, stream.rows * shape.heads, shape.head_dim,
                                  norms.query, norms.epsilon, scratch_.projections);
  }
  for (int64_t i = 0; i < stream.rows; ++i) {
    const BatchLayout::Row& row = batch_.rows()[i];
    if (i > row.group->first_row && row.position % shape.block_tokens != 0) {
      targets_[i] = {row.position, targets_[i - 1].blocks};
      continue;
    }
    const auto blocks = std::span(target_blocks_).subspan(i * shape.kv_heads, shape.kv_heads);
    for (int64_t head = 0; head < shape.kv_heads; ++head) {
      blocks[head] = row.group->Data(row.position / shape.block_tokens, lanes, head);
    }
    targets_[i] = {row.position, blocks};
  }
  int64_t stored = 0;
  const auto store_before = [&](int64_t row) {
    stream.backend.AppendKv(shape, norms, scratch_.projections + stored * shape.row_floats(),
                            std::span(targets_).subspan(stored, row - stored));
    stored = row;
  };
  for (const RowGroup& group : batch_.groups()) {
    if (group.spare == nullptr) continue;
    store_before(group.first_row);
    batch_.StartBranch(group, lanes.first, lanes.count);
  }
  store_before(stream.rows);
  if (shape.kv_heads % lanes.heads_per_lane != 0) FillSpareHeads(lanes);
}

// A full block's bytes must follow from its tokens, also where no head lies in them.
void AttentionLayer::FillSpareHeads(const LayerLanes& lanes) {
  const HeadShape& shape = lanes.shape;
  moves_.clear();
  for (const BatchLayout::Row& row : batch_.rows()) {
    if ((row.position + 1) % shape.block_tokens != 0) continue;
    const int64_t stripe = row.position / shape.block_tokens;
    moves_.push_back({row.group->Data(stripe, lanes, shape.kv_heads),
                      row.group->Data(stripe, lanes, shape.kv_heads - 1)});
  }
  batch_.device().CopyBlocks(moves_, shape.block_bytes());
}

void AttentionLayer::Attend(const Layer& layer, const ResidualStream& stream, CopyProbe* probe) {
  const HeadShape& shape = layer.lanes.shape;
  ScaleQueries(layer, stream);
  selector_.Select(layer.index, scratch_.projections);
  const AttentionPass pass = {.projections = scratch_.projections,
                              .partials = scratch_.partials,
                              .sliding_tokens = layer.spec.attention.sliding_window,
                              .key_bias = layer.weights.head_norms.key_bias};
  const Attended attended = {scratch_.attended, probe != nullptr ? scratch_.log_sums : nullptr,
                             layer.weights.sinks};
  if (!mapped_.TryAttend(layer.index, layer.lanes, pass, attended)) {
    selector_.Fetch(layer.index);
    waves_.Attend(layer.index, layer.lanes, pass, attended);
  }
  if (probe != nullptr) {
    probe->Observe(batch_.device(), layer.index, batch_.rows().front().position, stream.rows,
                   scratch_.projections, scratch_.log_sums);
  }
  if (layer.spec.attention.output_gate) {
    const int64_t width = shape.heads * shape.head_dim;
    stream.Project(layer.weights.mixer_norm, layer.spec.norms.epsilon, layer.weights.output_gate,
                   scratch_.gates);
    stream.backend.Gate({Activation::kSigmoid,
                         {scratch_.gates, width},
                         {scratch_.attended, width},
                         stream.rows,
                         width,
                         scratch_.attended});
  }
  stream.Add(scratch_.attended, layer.weights.output, layer.weights.mixer_post_norm,
             layer.spec.norms.epsilon);
}

// The factors on scores that differ between channels or rows, which HeadShape's scale can't hold.
void AttentionLayer::ScaleQueries(const Layer& layer, const ResidualStream& stream) {
  const AttentionSpec& spec = layer.spec.attention;
  const HeadShape& shape = layer.lanes.shape;
  const auto scale = [&](int64_t first, int64_t end, double factor, int64_t pairs) {
    if (factor == 1) return;
    stream.backend.Scale({.data = scratch_.projections + first * shape.row_floats(),
                          .rows = end - first,
                          .width = shape.heads * shape.head_dim,
                          .stride = shape.row_floats(),
                          .factor = static_cast<float>(factor),
                          .period = shape.head_dim / 2,
                          .leading = pairs});
  };
  if (spec.RotatesPartOf(shape.head_dim)) {
    scale(0, stream.rows, spec.rope.magnitude * spec.rope.magnitude,
          std::ssize(spec.rope.frequencies));
  }
  if (spec.query_growth.beta == 0) return;
  const auto growth = [&](int64_t row) {
    return spec.query_growth.At(AttendedPosition(batch_.rows()[row]));
  };
  for (int64_t first = 0, end = 1; first < stream.rows; first = end++) {
    const double factor = growth(first);
    while (end < stream.rows && growth(end) == factor) ++end;
    scale(first, end, factor, shape.head_dim / 2);
  }
}

// A row's position, less the blocks that it passes over. Queries grow to offset the number of keys
// in their softmax, and past exact attention that number stops rising.
int64_t AttentionLayer::AttendedPosition(const BatchLayout::Row& row) const {
  const RowGroup& group = *row.group;
  if (group.mode == AttentionMode::kExact) return row.position;
  const int64_t selected = Selects(group.mode) ? policy_.top_k : 0;
  const int64_t skipped = std::max<int64_t>(0, group.seq->Candidates(row.position) - selected);
  return row.position - skipped * policy_.block_tokens;
}

}  // namespace longhaul
