#include "engine/retrieval/selector.h"

#include <algorithm>
#include <cmath>

#include "io/check.h"

namespace longhaul {
namespace {

// A retrieved block lands just before the window, at a distance that isn't known until the whole
// selection is. The query is turned by the mean over those distances. It isn't renormalised, so a
// pair that spins over that range counts for little.
std::vector<float> MeanTurn(const HeadShape& shape, const Rules& rules) {
  const int64_t pairs = shape.index_channels() / 2;
  const auto count = static_cast<double>((rules.top_k + 1) * rules.block_tokens);
  const double middle =
      static_cast<double>(rules.retention.window_stripes * rules.block_tokens) + count / 2;
  std::vector<float> turn(2 * pairs);
  for (int64_t i = 0; i < pairs; ++i) {
    // The mean of `count` unit vectors at even steps of angle points at the middle one.
    const double step = shape.rope.frequencies()[pairs + i];
    const double length = step == 0 ? 1 : std::sin(count * step / 2) / (count * std::sin(step / 2));
    turn[i] = static_cast<float>(length * std::cos(middle * step));
    turn[pairs + i] = static_cast<float>(length * std::sin(middle * step));
  }
  return turn;
}

}  // namespace

Selector::Selector(Device& device, Backend& backend, const HeadShape& shape, const Rules& rules,
                   int64_t layers, int64_t step_rows)
    : device_(device),
      backend_(backend),
      shape_(shape),
      rules_(rules),
      layers_(layers),
      turn_(MeanTurn(shape, rules)),
      voters_(shape.kv_heads),
      picks_(step_rows * shape.kv_heads * rules.top_k) {}

void Selector::Reserve(int64_t stripes) {
  const int64_t bytes = backend_.SelectWorkspaceBytes(shape_, stripes);
  if (bytes <= workspace_.size()) return;
  workspace_ = Buffer();
  workspace_ = Buffer(device_, bytes, "scoring the index");
}

void Selector::Select(Track& track, int64_t layer, const float* projections, int64_t rows) {
  const int64_t kv_heads = shape_.kv_heads;
  const int64_t first = track.kv.tokens();
  if (Count(first + rows - 1) == 0) return;
  const int64_t most_blocks = rules_.Candidates(first + rows - 1);
  LONGHAUL_CHECK(most_blocks <= track.index.blocks());
  LONGHAUL_CHECK(backend_.SelectWorkspaceBytes(shape_, most_blocks) <= workspace_.size());
  track.choices.resize(layers_ * kv_heads * rules_.top_k);

  for (int64_t head = 0; head < kv_heads; ++head) {
    voters_[head] = track.index.VoterOf(layer * kv_heads + head);
  }
  if (track.peak_votes != nullptr) {
    int64_t copy_head = 0;
    for (int64_t lane = 0; lane < (layer + 1) * kv_heads; ++lane) {
      if (!track.index.VoterOf(lane).per_token) continue;
      float* peaks = track.peak_votes + copy_head++ * track.peak_stride;
      if (lane >= layer * kv_heads) voters_[lane % kv_heads].peak_votes = peaks;
    }
  }

  int64_t carried = track.carried;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t count = Count(first + row);
    if (count == 0) continue;
    for (int64_t head = 0; head < kv_heads; ++head) {
      voters_[head].choices =
          std::span(track.choices).subspan((layer * kv_heads + head) * rules_.top_k, count);
    }
    backend_.Select(shape_, {.queries = projections + row * shape_.row_floats(),
                             .turn = turn_,
                             .pages = track.index.pages(),
                             .blocks = rules_.Candidates(first + row),
                             .carried = carried,
                             .carry = rules_.carry,
                             .voters = voters_,
                             .workspace = workspace_.data()});
    carried = count;
    for (int64_t head = 0; head < kv_heads; ++head) {
      int32_t* pick = &picks_[(row * kv_heads + head) * rules_.top_k];
      for (const Choice& choice : voters_[head].choices) {
        *pick++ = static_cast<int32_t>(rules_.retention.sink_stripes + choice.block);
      }
    }
  }
}

void Selector::Finish(Track& track, int64_t rows) const {
  track.carried = Count(track.kv.tokens() + rows - 1);
}

int64_t Selector::Count(int64_t position) const {
  return std::min(rules_.top_k, rules_.Candidates(position));
}

std::span<const int32_t> Selector::Picks(int64_t row, int64_t kv_head, int64_t position) const {
  return std::span(picks_).subspan((row * shape_.kv_heads + kv_head) * rules_.top_k,
                                   Count(position));
}

}  // namespace longhaul
