#include "engine/layers/recurrent_layer.h"

#include <algorithm>

#include "engine/layers/recurrent_states.h"

namespace longhaul {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

Device::Move MoveFloats(float* to, const float* from) {
  return {reinterpret_cast<std::byte*>(to), reinterpret_cast<const std::byte*>(from)};
}

}  // namespace

RecurrentLayer::Sizes::Sizes(std::span<const LayerSpec> specs) {
  for (const LayerSpec& layer : specs) {
    if (!layer.recurrent) continue;
    spec = *layer.recurrent;
    ++layers;
  }
}

RecurrentLayer::Scratch::Scratch(Arena& arena, const Sizes& sizes, int64_t rows, int64_t draft_rows)
    : projections(arena.Take<float>(rows * sizes.stride())),
      convolved(
          arena.Take<float>(rows * std::max(sizes.spec.channels, sizes.spec.delta.row_floats()))),
      outputs(arena.Take<float>(rows * sizes.spec.outputs())),
      log(arena.Take<float>(sizes.layers * draft_rows * sizes.logged_floats())) {}

RecurrentLayer::RecurrentLayer(Backend& backend, const Sizes& sizes, const BatchLayout& batch,
                               const Scratch& scratch)
    : backend_(backend),
      device_(batch.device()),
      sizes_(sizes),
      spec_(sizes_.spec),
      batch_(batch),
      scratch_(scratch) {}

void RecurrentLayer::Begin(std::span<const Span> spans) {
  if (sizes_.layers == 0) return;
  layer_ = -1;
  parts_.clear();
  int64_t row = 0;
  for (const Span& span : spans) {
    parts_.push_back(
        {StateOf(batch_.partition(), span), row, std::ssize(span.tokens), span.rows()});
    row += span.rows();
  }
}

float* RecurrentLayer::History(const Part& part, int64_t layer, int64_t position) const {
  const int64_t slots = spec_.taps - 1;
  return part.state + layer * spec_.state_floats() + (position + slots) % slots * spec_.channels;
}

float* RecurrentLayer::DeltaState(const Part& part, int64_t layer) const {
  return part.state + layer * spec_.state_floats() + spec_.history_floats();
}

float* RecurrentLayer::Logged(int64_t layer, int64_t draft) const {
  return scratch_.log + (layer * batch_.room().rows + draft) * sizes_.logged_floats();
}

void RecurrentLayer::FindPath(int64_t row) {
  path_.clear();
  for (; batch_.rows()[row].draft >= 0; row = batch_.rows()[row].parent) path_.push_back(row);
  std::ranges::reverse(path_);
}

void RecurrentLayer::Advance(const LayerSpec& spec, const LayerWeights& weights,
                             const ResidualStream& stream) {
  ++layer_;
  const int64_t stride = sizes_.stride();
  const int64_t channels = spec_.channels;
  stream.Project(weights.mixer_norm, spec.norms.epsilon, weights.input, scratch_.projections,
                 stride);
  if (spec_.has_delta()) {
    Convolve({scratch_.projections, stride}, weights.recurrent);
    return RunDelta(weights.recurrent);
  }
  backend_.Gate({Activation::kNone,
                 {scratch_.projections, stride},
                 {scratch_.projections + 2 * channels, stride},
                 stream.rows,
                 channels,
                 scratch_.outputs});
  Convolve({scratch_.outputs, channels}, weights.recurrent);
}

void RecurrentLayer::Output(const LayerSpec& spec, const LayerWeights& weights,
                            const ResidualStream& stream) {
  const int64_t width = spec_.outputs();
  const Strided gates = {scratch_.projections + spec_.channels, sizes_.stride()};
  float* out = scratch_.outputs;
  if (spec_.has_delta()) {
    backend_.RmsNorm(out, stream.rows * spec_.delta.value_heads, spec_.delta.value_dim,
                     weights.recurrent.head_norm, spec.norms.epsilon, out);
    backend_.Gate({Activation::kSilu, gates, {out, width}, stream.rows, width, out});
  } else {
    backend_.Gate({Activation::kNone, gates, {scratch_.convolved, width}, stream.rows, width, out});
  }
  stream.Add(out, weights.output, weights.mixer_post_norm, spec.norms.epsilon);
}

void RecurrentLayer::Convolve(Strided inputs, const RecurrentWeights& weights) {
  const std::span<const BatchLayout::Row> rows = batch_.rows();
  const int64_t taps = spec_.taps;
  pointers_.resize(rows.size() * taps);
  moves_.clear();
  for (const Part& part : parts_) {
    for (int64_t row = part.first_row; row < part.first_row + part.rows; ++row) {
      for (int64_t back = 0, from = row; back < taps; ++back) {
        pointers_[(row + 1) * taps - 1 - back] =
            from >= 0 ? inputs.row(from) : History(part, layer_, rows[row].position - back);
        if (from >= 0) from = rows[from].parent;
      }
    }
    const int64_t end = part.first_row + part.tokens;
    for (int64_t row = std::max(part.first_row, end - (taps - 1)); row < end; ++row)
      moves_.push_back(MoveFloats(History(part, layer_, rows[row].position), inputs.row(row)));
  }
  backend_.Convolve({pointers_, taps, spec_.channels, weights.taps, weights.bias, spec_.has_delta(),
                     scratch_.convolved,
                     spec_.has_delta() ? spec_.delta.row_floats() : spec_.channels});
  device_.CopyBlocks(moves_, spec_.channels * kFloatBytes);
  Log(inputs, spec_.channels, 0);
}

void RecurrentLayer::RunDelta(const RecurrentWeights& weights) {
  const DeltaShape& shape = spec_.delta;
  const int64_t rows = std::ssize(batch_.rows());
  const Strided tokens = {scratch_.convolved, shape.row_floats()};
  backend_.PrepareDelta(
      shape, {scratch_.convolved,
              rows,
              {scratch_.projections + spec_.channels + shape.value_floats(), sizes_.stride()},
              weights.rates,
              weights.time_biases});
  pointers_.resize(rows);
  for (int64_t row = 0; row < rows; ++row) pointers_[row] = tokens.row(row);
  runs_.clear();
  for (const Part& part : parts_) {
    runs_.push_back({DeltaState(part, layer_), true,
                     std::span(pointers_).subspan(part.first_row, part.tokens), part.tokens,
                     scratch_.outputs + part.first_row * shape.value_floats()});
  }
  backend_.RunDelta(shape, runs_);
  RunDrafts();
  Log(tokens, shape.row_floats(), spec_.channels);
}

// Drafts that follow each other go together, after those that lead to them.
void RecurrentLayer::RunDrafts() {
  const DeltaShape& shape = spec_.delta;
  pointers_.clear();
  pointers_.reserve(batch_.room().rows * batch_.room().rows);  // Runs point into it.
  runs_.clear();
  for (const Part& part : parts_) {
    const int64_t last = part.first_row + part.rows;
    for (int64_t first = part.first_row + part.tokens, end = first + 1; first < last;
         first = end++) {
      while (end < last && batch_.rows()[end].parent == end - 1) ++end;
      FindPath(end - 1);
      for (const int64_t row : path_)
        pointers_.push_back(scratch_.convolved + row * shape.row_floats());
      runs_.push_back({DeltaState(part, layer_), false, std::span(pointers_).last(path_.size()),
                       end - first, scratch_.outputs + first * shape.value_floats()});
    }
  }
  if (!runs_.empty()) backend_.RunDelta(shape, runs_);
}

void RecurrentLayer::Log(Strided rows, int64_t floats, int64_t offset) {
  moves_.clear();
  for (const Part& part : parts_) {
    for (int64_t row = part.first_row + part.tokens; row < part.first_row + part.rows; ++row)
      moves_.push_back(
          MoveFloats(Logged(layer_, batch_.rows()[row].draft) + offset, rows.row(row)));
  }
  device_.CopyBlocks(moves_, floats * kFloatBytes);
}

void RecurrentLayer::Keep(int64_t row) {
  FindPath(row);
  if (sizes_.layers == 0 || path_.empty()) return;
  const Part& part = *std::prev(std::ranges::upper_bound(parts_, row, {}, &Part::first_row));
  moves_.clear();
  runs_.clear();
  pointers_.clear();
  pointers_.reserve(sizes_.layers * path_.size());
  for (int64_t layer = 0; layer < sizes_.layers; ++layer) {
    for (int64_t i = 0; i < std::ssize(path_); ++i) {
      const BatchLayout::Row& kept = batch_.rows()[path_[i]];
      const float* logged = Logged(layer, kept.draft);
      pointers_.push_back(logged + spec_.channels);
      if (i + spec_.taps > std::ssize(path_))
        moves_.push_back(MoveFloats(History(part, layer, kept.position), logged));
    }
    runs_.push_back({DeltaState(part, layer), true, std::span(pointers_).last(path_.size())});
  }
  device_.CopyBlocks(moves_, spec_.channels * kFloatBytes);
  if (spec_.has_delta()) backend_.RunDelta(spec_.delta, runs_);
}

}  // namespace longhaul
