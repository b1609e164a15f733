#include "engine/retrieval/selector.h"

#include <algorithm>
#include <cmath>

#include "io/check.h"
#include "kernels/integers.h"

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
                   int64_t layers, const Step& step)
    : device_(device),
      backend_(backend),
      shape_(shape),
      rules_(rules),
      step_(step),
      layers_(layers),
      layer_choices_(shape.kv_heads * rules.top_k),
      turn_(MeanTurn(shape, rules)) {}

int64_t Selector::HostBytes(const HeadShape& shape, const Rules& rules, int64_t layers,
                            int64_t step_rows, DraftRoom room) {
  return (step_rows + room.rows * layers) * shape.kv_heads * rules.top_k * int64_t{sizeof(Choice)} +
         step_rows * (shape.kv_heads * int64_t{sizeof(Voter)} + int64_t{sizeof(Selection)});
}

void Selector::Reserve(int64_t stripes) {
  const int64_t bytes = backend_.SelectWorkspaceBytes(shape_, stripes);
  if (bytes <= workspace_.size()) return;
  workspace_ = Buffer();
  workspace_ = Buffer(device_, bytes, "scoring the index");
}

void Selector::Select(int64_t layer, const float* projections) {
  const std::span<const Step::Row> rows = step_.rows();
  if (std::ranges::none_of(step_.strands(), Selects, &Strand::reach)) return;
  choices_.resize(rows.size() * layer_choices_);
  drafted_.reserve(step_.room().rows * layers_ * layer_choices_);
  voters_.clear();
  voters_.reserve(step_.strands().size() * shape_.kv_heads);  // Selections point into it.
  selections_.clear();

  const Track* voting = nullptr;
  std::span<const Voter> voters;
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const Step::Row& row = rows[i];
    if (Count(i) == 0 || Follows(i)) continue;
    Track& track = *row.strand->track;
    const int64_t blocks = track.Candidates(row.position);
    LONGHAUL_CHECK(blocks <= track.index.blocks());
    LONGHAUL_CHECK(backend_.SelectWorkspaceBytes(shape_, blocks) <= workspace_.size());
    if (voting != &track) {
      voting = &track;
      voters = AddVoters(*row.strand, layer);
      track.choices.resize(layers_ * layer_choices_);
    }
    selections_.push_back({.queries = projections + i * shape_.row_floats(),
                           .turn = turn_,
                           .pages = track.index.pages(),
                           .blocks = blocks,
                           .carry = rules_.carry,
                           .voters = voters,
                           .previous = Previous(i, layer),
                           .choices = Own(i),
                           .retired = track.RetiredBefore(blocks)});
  }
  if (!selections_.empty()) backend_.Select(shape_, selections_, workspace_.data());

  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const Step::Row& row = rows[i];
    if (Count(i) == 0) continue;
    if (Follows(i)) std::ranges::copy(Previous(i, layer), Own(i).begin());
    if (!row.last && row.draft < 0) continue;
    const int64_t first = std::max<int64_t>(row.draft, 0) * layers_ * layer_choices_;
    std::vector<Choice>& kept = row.last ? row.strand->track->choices : drafted_;
    kept.resize(std::max(std::ssize(kept), first + layers_ * layer_choices_));
    std::ranges::copy(Own(i), kept.begin() + first + layer * layer_choices_);
  }
}

std::span<Choice> Selector::Own(int64_t row) {
  return std::span(choices_).subspan(row * layer_choices_, shape_.kv_heads * Count(row));
}

std::span<const Choice> Selector::Previous(int64_t row, int64_t layer) {
  const Step::Row& own = step_.rows()[row];
  const Track& track = *own.strand->track;
  const bool in_run = own.strand->reach == Reach::kRun;
  if (in_run && own.position % kRunTokens == 0) return {};
  if (own.parent >= 0) return Own(own.parent);
  LONGHAUL_CHECK(track.in_run || !in_run);  // Else a fork has not rejoined its run.
  if (track.in_run != in_run) return {};
  return std::span(track.choices).subspan(layer * layer_choices_, shape_.kv_heads * track.carried);
}

std::span<const Voter> Selector::AddVoters(const Strand& strand, int64_t layer) {
  const Track& track = *strand.track;
  const int64_t kv_heads = shape_.kv_heads;
  for (int64_t head = 0; head < kv_heads; ++head) {
    voters_.push_back(track.index.VoterOf(layer * kv_heads + head));
  }
  const std::span<Voter> voters = std::span(voters_).last(kv_heads);
  if (track.peak_votes == nullptr || strand.reach == Reach::kRun) return voters;
  int64_t copy_head = 0;
  for (int64_t lane = 0; lane < (layer + 1) * kv_heads; ++lane) {
    if (!track.index.VoterOf(lane).per_token) continue;
    float* peaks = track.peak_votes + copy_head++ * track.peak_stride;
    if (lane >= layer * kv_heads) voters[lane % kv_heads].peak_votes = peaks;
  }
  return voters;
}

void Selector::Finish() const {
  for (int64_t i = 0; i < std::ssize(step_.rows()); ++i) {
    const Step::Row& row = step_.rows()[i];
    if (!row.last || Count(i) == 0) continue;
    row.strand->track->carried = Count(i);
    row.strand->track->in_run = row.strand->reach == Reach::kRun;
  }
}

void Selector::Keep(int64_t row) const {
  const Step::Row& kept = step_.rows()[row];
  if (kept.draft < 0 || Count(row) == 0) return;
  Track& track = *kept.strand->track;
  std::copy_n(drafted_.begin() + kept.draft * std::ssize(track.choices), track.choices.size(),
              track.choices.begin());
  track.carried = Count(row);
}

int64_t Selector::Count(int64_t row) const {
  const Step::Row& own = step_.rows()[row];
  if (!Selects(own.strand->reach)) return 0;
  const int64_t unit = own.strand->reach == Reach::kRun ? kRunTokens : 1;
  return std::min(rules_.top_k, own.strand->track->Candidates(RoundDown(own.position, unit)));
}

int64_t Selector::Count(int64_t row, int64_t lane) const {
  const Step::Row& own = step_.rows()[row];
  // A run's blocks shape saved KV, and a draft within exact_tokens stands for exact attention.
  const bool all =
      rules_.all_look_far || own.strand->reach == Reach::kRun || own.position < rules_.exact_tokens;
  const int64_t count = Count(row);
  return count == 0 || all || own.strand->track->index.VoterOf(lane).per_token ? count : 0;
}

bool Selector::Follows(int64_t row) const {
  const Step::Row& own = step_.rows()[row];
  return own.strand->reach == Reach::kRun && own.position % kRunTokens >= kRunVoters;
}

std::span<const Choice> Selector::Choices(int64_t row, int64_t kv_head) const {
  const int64_t count = Count(row);
  return std::span(choices_).subspan(row * layer_choices_ + kv_head * count, count);
}

}  // namespace longhaul
