#include "engine/attention/selector.h"

#include <algorithm>
#include <cmath>

#include "io/check.h"
#include "kernels/integers.h"

namespace longhaul {
namespace {

// A retrieved block lands just before the window, at a distance that isn't known until the whole
// selection is. The query is turned by the mean over those distances. It isn't renormalised, so a
// pair that spins over that range counts for little.
std::vector<float> MeanTurn(const HeadShape& shape, const AttentionPolicy& policy) {
  const int64_t pairs = shape.index_channels() / 2;
  const auto count = static_cast<double>((policy.top_k + 1) * policy.block_tokens);
  const double middle =
      static_cast<double>(policy.retention.window_stripes * policy.block_tokens) + count / 2;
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

Selector::Selector(const HeadShape& shape, std::span<const LayerLanes> lanes,
                   const AttentionPolicy& policy, const BatchLayout& batch, int64_t step_rows)
    : partition_(batch.partition()),
      device_(*partition_.device),
      backend_(*partition_.backend),
      shape_(shape),
      head_shape_(shape_),
      policy_(policy),
      batch_(batch),
      lanes_(lanes),
      layer_choices_(shape_.kv_heads * policy.top_k),
      step_rows_(step_rows) {
  head_shape_.heads = shape_.group();
  head_shape_.kv_heads = 1;
  for (const LayerLanes& layer : lanes) turns_.push_back(MeanTurn(layer.shape, policy));
}

// A step whose layers' choices would take more than a few megabytes waits for each.
int64_t Selector::ChoicesBytes(const Backend& backend, const HeadShape& shape,
                               const AttentionPolicy& policy, int64_t layers, int64_t step_rows) {
  constexpr int64_t kMostDeferredBytes = 8 << 20;
  const BatchLimits steps = backend.batch_limits();
  const int64_t row_bytes = shape.kv_heads * policy.top_k * int64_t{sizeof(Choice)};
  const int64_t deferred_rows =
      steps.prefill_rows > 0 ? layers * std::min(step_rows, steps.rows) : 0;
  return std::max(step_rows * row_bytes, std::min(deferred_rows * row_bytes, kMostDeferredBytes));
}

// A GPU scores the index for 16 rows at once, unless its steps are narrow for lack of memory.
int64_t Selector::WorkspaceBytes(const Backend& backend, const HeadShape& shape, int64_t step_rows,
                                 int64_t stripes) {
  const int64_t widest = backend.batch_limits().prefill_rows;
  const int64_t rows = widest > 0 ? CeilDiv(16 * step_rows, widest) : 1;
  return rows * backend.SelectWorkspaceBytes(shape, stripes);
}

int64_t Selector::HostBytes(const HeadShape& shape, const AttentionPolicy& policy, int64_t layers,
                            int64_t step_rows, DraftRoom room) {
  return room.rows * layers * shape.kv_heads * policy.top_k * int64_t{sizeof(Choice)} +
         step_rows * (shape.kv_heads * int64_t{sizeof(Voter) + sizeof(Selection)} +
                      int64_t{sizeof(Selection)});
}

int64_t Selector::WaveBytes(const Backend& backend, const HeadShape& shape, int64_t stripes) {
  return CeilDiv(stripes, kIndexPageBlocks) * backend.StripBytes(shape, true);
}

void Selector::Reserve(int64_t stripes, bool on_host) {
  if (const int64_t bytes = WaveBytes(backend_, shape_, stripes); on_host && bytes > wave_.size()) {
    wave_ = Buffer();
    wave_ = Buffer(device_, bytes, "scanning the index");
  }
  if (device_choices_.size() == 0) {
    const int64_t bytes = ChoicesBytes(backend_, shape_, policy_, partition_.layers(), step_rows_);
    choices_.resize(bytes / sizeof(Choice));
    device_choices_ = Buffer(device_, bytes, "choosing blocks");
  }
  const int64_t bytes = WorkspaceBytes(backend_, shape_, step_rows_, stripes);
  if (bytes <= workspace_.size()) return;
  workspace_ = Buffer();
  workspace_ = Buffer(device_, bytes, "scoring the index");
}

void Selector::Begin() {
  first_selecting_ = nullptr;
  const int64_t rows = std::ssize(batch_.rows());
  deferred_ = device_.link() != nullptr &&
              partition_.layers() * rows * layer_choices_ <= std::ssize(choices_);
  for (int64_t i = rows - 1; i >= 0; --i) {
    if (Count(i) == 0) continue;
    const RowGroup& group = *batch_.rows()[i].group;
    first_selecting_ = group.seq;
    // Rows that follow take their choices from the host.
    deferred_ = deferred_ && group.mode != AttentionMode::kChunk;
  }
}

bool Selector::HasChoices(int64_t layer) const {
  return first_selecting_ != nullptr && lanes_[layer].count > 0 &&
         !policy_.sliding[lanes_[layer].first];
}

void Selector::Select(int64_t layer, const float* projections) {
  if (!HasChoices(layer)) return;
  const std::span<const BatchLayout::Row> rows = batch_.rows();
  auto* all_choices = device_choices_.As<Choice>();
  voters_.clear();
  voters_.reserve(batch_.groups().size() * shape_.kv_heads);  // Selections point into it.
  selections_.clear();
  head_selections_.clear();
  head_indexes_.clear();

  const Sequence* voting = nullptr;
  std::span<const Voter> voters;
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const BatchLayout::Row& row = rows[i];
    if (Count(i) == 0 || Follows(i)) continue;
    Sequence& seq = *row.group->seq;
    const int64_t blocks = seq.Candidates(row.position);
    LONGHAUL_CHECK(blocks <= seq.index.blocks());
    LONGHAUL_CHECK(backend_.SelectWorkspaceBytes(shape_, blocks) <= workspace_.size());
    if (voting != &seq) {
      voting = &seq;
      voters = AddVoters(*row.group, layer);
    }
    const Selection all = {.queries = projections + i * lanes_[layer].shape.row_floats(),
                           .turn = turns_[layer],
                           .pages = seq.index.part(partition_.index).pages(),
                           .blocks = blocks,
                           .carry = policy_.carry,
                           .voters = voters,
                           .previous = Previous(all_choices, layer, i),
                           .choices = Own(all_choices, layer, i),
                           .retired = seq.RetiredBefore(blocks),
                           .chained = row.parent >= 0};
    AddSelections(all, i, layer);
  }
  if (!selections_.empty()) backend_.Select(shape_, selections_, workspace_.bytes());
  if (wave_.size() > 0) {
    SelectInWaves();
  } else if (!head_selections_.empty()) {
    backend_.Select(head_shape_, head_selections_, workspace_.bytes());
  }
  if (deferred_) return;
  device_.CopyOut(choices_.data(), all_choices, OffsetOf(layer, std::ssize(rows)) * sizeof(Choice));
  Remember(layer);
}

void Selector::Fetch(int64_t layer) {
  if (!deferred_ || !HasChoices(layer) || (selections_.empty() && head_selections_.empty())) return;
  device_.CopyOut(&choices_[OffsetOf(layer, 0)], DeviceChoices(layer),
                  std::ssize(batch_.rows()) * layer_choices_ * int64_t{sizeof(Choice)});
}

Device::Download Selector::Pending() {
  if (!deferred_ || first_selecting_ == nullptr) return {};
  return {choices_.data(), device_choices_.data(),
          OffsetOf(partition_.end_layer, 0) * int64_t{sizeof(Choice)}};
}

void Selector::Remember(int64_t layer) {
  const int64_t all_layers = std::ssize(lanes_) * layer_choices_;
  drafted_.reserve(batch_.room().rows * all_layers);
  for (int64_t i = 0; i < std::ssize(batch_.rows()); ++i) {
    const BatchLayout::Row& row = batch_.rows()[i];
    const int64_t count = Count(i);
    if (count == 0) continue;
    const std::span<Choice> own = Own(choices_.data(), layer, i);
    if (Follows(i)) std::ranges::copy(Previous(choices_.data(), layer, i), own.begin());
    if (!row.last && row.draft < 0) continue;
    const int64_t first = std::max<int64_t>(row.draft, 0) * all_layers;
    std::vector<Choice>& kept = row.last ? row.group->seq->choices : drafted_;
    kept.resize(std::max(std::ssize(kept), first + all_layers));
    for (int64_t head = 0; head < shape_.kv_heads; ++head) {
      // A head that didn't select carries no votes, for blocks that are all different.
      const bool selected = Count(i, lanes_[layer].first + head) > 0;
      for (int32_t place = 0; place < count; ++place) {
        kept[first + layer * layer_choices_ + head * count + place] =
            selected ? own[head * count + place] : Choice{place, 0};
      }
    }
  }
}

void Selector::AddSelections(const Selection& all, int64_t row, int64_t layer) {
  const int64_t heads = shape_.kv_heads;
  int64_t attending = 0;
  for (int64_t head = 0; head < heads; ++head)
    attending += Count(row, lanes_[layer].first + head) > 0 ? 1 : 0;
  if (attending == heads && wave_.size() == 0) return selections_.push_back(all);
  for (int64_t head = 0; head < heads; ++head) {
    if (Count(row, lanes_[layer].first + head) == 0) continue;
    Selection& one = head_selections_.emplace_back(all);
    head_indexes_.push_back(&batch_.rows()[row].group->seq->index.part(partition_.index));
    one.queries += head * shape_.group() * shape_.head_dim;
    one.voters = all.voters.subspan(head, 1);
    one.previous = all.PartOf(all.previous, head);
    one.choices = all.PartOf(all.choices, head);
  }
}

// A sequence's rows have the same voters, and those of one voter keep their order.
void Selector::SelectInWaves() {
  for (size_t first = 0; first < head_selections_.size(); ++first) {
    if (head_selections_[first].voters.empty()) continue;  // It has been done.
    const Voter* own = head_selections_[first].voters.data();
    Voter staged = *own;
    staged.strip_offset = 0;
    selections_.clear();
    int64_t blocks = 0;
    for (Selection& selection : std::span(head_selections_).subspan(first)) {
      if (selection.voters.data() != own) continue;
      selections_.push_back(selection);
      blocks = std::max(blocks, selection.blocks);
      selection.voters = {};
    }
    const IndexPages& index = *head_indexes_[first];
    const int64_t strip_bytes = backend_.StripBytes(shape_, own->per_token);
    transfers_.clear();
    wave_pages_.clear();
    for (int64_t page = 0; page < CeilDiv(blocks, kIndexPageBlocks); ++page) {
      const std::byte* strip = index.pages()[page] + own->strip_offset;
      if (index.IsOnHost(page)) {
        transfers_.push_back({wave_.data() + page * strip_bytes, const_cast<std::byte*>(strip)});
        strip = transfers_.back().device;
      }
      wave_pages_.push_back(strip);
    }
    if (!transfers_.empty()) {
      Link& link = *device_.link();
      link.HoldKernelsFor(link.Start(Link::Direction::kToDevice, transfers_, strip_bytes));
    }
    for (Selection& selection : selections_) {
      selection.pages = wave_pages_;
      selection.voters = {&staged, 1};
    }
    backend_.Select(head_shape_, selections_, workspace_.bytes());
  }
}

int64_t Selector::OffsetOf(int64_t layer, int64_t row) const {
  return ((deferred_ ? (layer - partition_.first_layer) * std::ssize(batch_.rows()) : 0) + row) *
         layer_choices_;
}

std::span<Choice> Selector::Own(Choice* all, int64_t layer, int64_t row) const {
  return {all + OffsetOf(layer, row), static_cast<size_t>(shape_.kv_heads * Count(row))};
}

std::span<const Choice> Selector::Previous(Choice* all, int64_t layer, int64_t row) const {
  const BatchLayout::Row& own = batch_.rows()[row];
  const Sequence& seq = *own.group->seq;
  const bool in_chunk = own.group->mode == AttentionMode::kChunk;
  if (in_chunk && own.position % kChunkTokens == 0) return {};
  if (own.parent >= 0) return Own(all, layer, own.parent);
  LONGHAUL_CHECK(seq.in_chunk || !in_chunk);  // Else a fork has not rejoined its run.
  if (seq.in_chunk != in_chunk || seq.carried == 0) return {};
  return std::span(seq.choices).subspan(layer * layer_choices_, shape_.kv_heads * seq.carried);
}

std::span<const Voter> Selector::AddVoters(const RowGroup& group, int64_t layer) {
  const Sequence& seq = *group.seq;
  const int64_t kv_heads = shape_.kv_heads;
  const int64_t first = lanes_[layer].first;
  for (int64_t head = 0; head < kv_heads; ++head) {
    voters_.push_back(seq.index.VoterOf(partition_.index, first + head));
  }
  const std::span<Voter> voters = std::span(voters_).last(kv_heads);
  if (seq.peak_votes.empty() || group.mode == AttentionMode::kChunk) return voters;
  int64_t copy_head = 0;
  for (int64_t lane = partition_.first_lane; lane < first + kv_heads; ++lane) {
    if (!seq.index.IsPerToken(lane)) continue;
    float* peaks = seq.peak_votes[partition_.index].As<float>() + copy_head++ * seq.peak_stride;
    if (lane >= first) voters[lane - first].peak_votes = peaks;
  }
  return voters;
}

void Selector::Finish() {
  for (int64_t layer = partition_.first_layer; deferred_ && layer < partition_.end_layer; ++layer) {
    if (HasChoices(layer)) Remember(layer);
  }
  for (int64_t i = 0; i < std::ssize(batch_.rows()); ++i) {
    const BatchLayout::Row& row = batch_.rows()[i];
    if (!row.last || Count(i) == 0) continue;
    row.group->seq->carried = Count(i);
    row.group->seq->in_chunk = row.group->mode == AttentionMode::kChunk;
  }
}

void Selector::Keep(int64_t row) const {
  const BatchLayout::Row& kept = batch_.rows()[row];
  if (kept.draft < 0 || Count(row) == 0) return;
  Sequence& seq = *kept.group->seq;
  seq.choices.resize(lanes_.size() * layer_choices_);
  for (int64_t layer = partition_.first_layer; layer < partition_.end_layer; ++layer) {
    if (!HasChoices(layer)) continue;
    std::copy_n(&drafted_[(kept.draft * lanes_.size() + layer) * layer_choices_], layer_choices_,
                &seq.choices[layer * layer_choices_]);
  }
  seq.carried = Count(row);
}

int64_t Selector::Count(int64_t row) const {
  const BatchLayout::Row& own = batch_.rows()[row];
  if (!Selects(own.group->mode)) return 0;
  const int64_t unit = own.group->mode == AttentionMode::kChunk ? kChunkTokens : 1;
  return std::min(policy_.top_k, own.group->seq->Candidates(RoundDown(own.position, unit)));
}

int64_t Selector::Count(int64_t row, int64_t lane) const {
  const BatchLayout::Row& own = batch_.rows()[row];
  // A chunk's blocks shape saved KV, and a draft within exact_tokens stands for exact attention.
  const bool all = policy_.all_look_far || own.group->mode == AttentionMode::kChunk ||
                   own.position < policy_.exact_tokens;
  const int64_t count = policy_.sliding[lane] ? 0 : Count(row);
  return count == 0 || all || own.group->seq->index.IsPerToken(lane) ? count : 0;
}

bool Selector::Follows(int64_t row) const {
  const BatchLayout::Row& own = batch_.rows()[row];
  return own.group->mode == AttentionMode::kChunk && own.position % kChunkTokens >= kChunkVoters;
}

bool Selector::IsCopyLane(int64_t lane) const {
  return first_selecting_ != nullptr && !policy_.sliding[lane] &&
         first_selecting_->index.IsPerToken(lane);
}

std::span<const Choice> Selector::Choices(int64_t layer, int64_t row, int64_t kv_head) const {
  const int64_t count = Count(row);
  return std::span(choices_).subspan(OffsetOf(layer, row) + kv_head * count, count);
}

const Choice* Selector::DeviceChoices(int64_t layer) const {
  return HasChoices(layer) ? device_choices_.As<Choice>() + OffsetOf(layer, 0) : nullptr;
}

}  // namespace longhaul
