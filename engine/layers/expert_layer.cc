#include "engine/layers/expert_layer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace longhaul {

ExpertLayer::Sizes::Sizes(std::span<const LayerSpec> layers, int64_t rows) {
  for (const LayerSpec& layer : layers) {
    if (layer.mlp.experts.count == 0) continue;
    scores = std::max(scores, rows * layer.mlp.experts.count);
    visits = std::max(visits, rows * layer.mlp.experts.active);
    width = std::max(width, layer.mlp.width);
  }
}

int64_t ExpertLayer::Sizes::HostBytes() const {
  return scores * int64_t{sizeof(float)} + 2 * visits * int64_t{sizeof(RowMix::Term)};
}

ExpertLayer::Scratch::Scratch(Arena& arena, const Sizes& sizes, int64_t hidden)
    : scores(arena.Take<float>(sizes.scores)),
      visits(arena.Take<float>(sizes.visits * hidden)),
      gate_up(arena.Take<float>(sizes.visits * 2 * sizes.width)),
      gated(arena.Take<float>(sizes.visits * sizes.width)) {}

ExpertLayer::ExpertLayer(Device& device, const Sizes& sizes, const Scratch& scratch)
    : device_(device), scratch_(scratch), scores_(sizes.scores) {
  choices_.reserve(sizes.visits);
  sources_.reserve(sizes.visits);
}

void ExpertLayer::Forward(int64_t layer, const LayerSpec& spec, const LayerWeights& weights,
                          ExpertSource& source, const ResidualStream& stream) {
  const ExpertsSpec& experts = spec.mlp.experts;
  stream.Project(weights.mlp_norm, spec.norms.epsilon, weights.router, scratch_.scores);
  Route(experts, stream.rows);
  SortVisits(layer, experts, source);
  stream.backend.Mix({stream.normed, stream.hidden, sources_, 1, scratch_.visits});
  for (std::span<Group> rest = groups_; !rest.empty();) {
    const std::span<Group> wave = rest.first(std::min(std::ssize(rest), source.slots()));
    for (Group& group : wave) group.weights = &source.Use(layer, group.expert);
    RunWave(spec.mlp, wave, stream);
    rest = rest.subspan(wave.size());
  }
  stream.backend.Mix(
      {scratch_.visits, stream.hidden, choices_, experts.active, stream.residual, true});
}

// The host chooses, since it has to fetch the experts that are missing. Ties go to the first.
void ExpertLayer::Route(const ExpertsSpec& spec, int64_t rows) {
  device_.CopyOut(scores_.data(), scratch_.scores, rows * spec.count * int64_t{sizeof(float)});
  choices_.clear();
  ranking_.resize(spec.count);
  for (int64_t row = 0; row < rows; ++row) {
    const std::span<float> scores = std::span(scores_).subspan(row * spec.count, spec.count);
    // A NaN has no rank. An infinity does, and still makes the row's weights NaN.
    std::ranges::replace_if(
        scores, [](float score) { return std::isnan(score); },
        std::numeric_limits<float>::infinity());
    std::iota(ranking_.begin(), ranking_.end(), 0);
    std::ranges::partial_sort(ranking_, ranking_.begin() + spec.active, [&](int32_t a, int32_t b) {
      return scores[a] != scores[b] ? scores[a] > scores[b] : a < b;
    });
    const auto odds = [&](int32_t expert) {
      return std::exp(scores[expert] - scores[ranking_[0]]);
    };
    float sum = 0;
    for (int32_t i = 0; i < (spec.normalised ? spec.active : spec.count); ++i) {
      sum += odds(spec.normalised ? ranking_[i] : i);
    }
    for (const int32_t expert : std::span(ranking_).first(spec.active))
      choices_.push_back({expert, odds(expert) / sum});
  }
}

// The experts that are in memory go first, so that none is evicted just before its turn.
void ExpertLayer::SortVisits(int64_t layer, const ExpertsSpec& spec, const ExpertSource& source) {
  std::vector<int32_t>& next = ranking_;  // By expert: its count of visits, then its next visit.
  std::ranges::fill(next, 0);
  for (const RowMix::Term& choice : choices_) ++next[choice.row];
  groups_.clear();
  int32_t visits = 0;
  for (const bool held : {true, false}) {
    for (int32_t expert = 0; expert < spec.count; ++expert) {
      if (next[expert] == 0 || source.Has(layer, expert) != held) continue;
      groups_.push_back({expert, visits, next[expert]});
      visits += next[expert];
    }
  }
  for (const Group& group : groups_) next[group.expert] = group.first;
  sources_.resize(visits);
  for (int32_t i = 0; i < visits; ++i) {
    choices_[i].row = next[choices_[i].row]++;
    sources_[choices_[i].row] = {static_cast<int32_t>(i / spec.active)};
  }
}

void ExpertLayer::RunWave(const MlpSpec& spec, std::span<const Group> wave,
                          const ResidualStream& stream) {
  const int64_t first = wave.front().first;
  MultiplyEach(wave, &MlpWeights::gate_up, scratch_.visits, scratch_.gate_up, stream);
  stream.backend.Gate(spec.activation, scratch_.gate_up + first * 2 * spec.width,
                      wave.back().first + wave.back().count - first, spec.width,
                      scratch_.gated + first * spec.width);
  MultiplyEach(wave, &MlpWeights::down, scratch_.gated, scratch_.visits, stream);
}

void ExpertLayer::MultiplyEach(std::span<const Group> wave, Linear MlpWeights::*which,
                               const float* in, float* out, const ResidualStream& stream) {
  const Linear& shape = wave.front().weights->*which;
  for (size_t part = 0; part < shape.matrices.size(); ++part) {
    matmuls_.clear();
    for (const Group& group : wave) {
      matmuls_.push_back({.in = in + group.first * shape.matrices[part].inputs,
                          .rows = group.count,
                          .weights = (group.weights->*which).matrices[part],
                          .out = out + group.first * shape.outputs,
                          .workspace = stream.workspace,
                          .out_stride = shape.outputs});
    }
    stream.backend.MultiplyEach(matmuls_);
    out += shape.matrices[part].outputs;
  }
}

}  // namespace longhaul
