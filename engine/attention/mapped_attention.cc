#include "engine/attention/mapped_attention.h"

#include <algorithm>
#include <utility>

#include "cache/wave.h"

namespace longhaul {

MappedAttention::MappedAttention(Backend& backend, const AttentionPolicy& policy,
                                 const BatchLayout& batch, const Selector& selector,
                                 AttentionLists& lists)
    : backend_(backend), policy_(policy), batch_(batch), selector_(selector), lists_(lists) {}

void MappedAttention::Begin(const MappedAttention* before) {
  choosings_.clear();
  reading_pinned_ = before != nullptr && before->reading_pinned_;
  usable_ = batch_.device().link() != nullptr && !selector_.waits() && Publish();
  if (!usable_) return;
  serial_ = AttentionLists::NewSerial();
  sequences_.clear();
  rows_.resize(std::max(rows_.size(), batch_.groups().size()));
  for (const RowGroup& group : batch_.groups()) {
    if (group.parent != nullptr) continue;
    std::vector<StripeAddresses>& rows = rows_[sequences_.size()];
    group.seq->kv.ListAddresses(partition(), rows);
    sequences_.emplace_back(rows);
  }
}

bool MappedAttention::Publish() {
  changes_.clear();
  published_ = std::ranges::all_of(batch_.groups(), [&](const RowGroup& group) {
    return group.seq->kv.Publish(partition(), changes_);
  });
  batch_.device().link()->SetAddresses(changes_);
  return published_;
}

bool MappedAttention::TryAttend(int64_t layer, const LayerLanes& lanes, const AttentionPass& pass,
                                const Attended& attended) {
  if (usable_ && (published_ || Publish()) && AttendIfReached(layer, lanes, pass, attended))
    return true;
  // Waves write to pinned memory without regard to the kernels that are reading it. This
  // partition's kernels follow those of the earlier ones.
  if (std::exchange(reading_pinned_, false)) batch_.device().Synchronize();
  published_ = false;
  return false;
}

bool MappedAttention::AttendIfReached(int64_t layer, const LayerLanes& lanes,
                                      const AttentionPass& pass, const Attended& attended) {
  ListPass whole = {.pass = pass,
                    .attended = attended,
                    .rows = std::ssize(batch_.rows()),
                    .step_serial = serial_,
                    .sequences = sequences_,
                    .first_lane = lanes.first - batch_.partition().first_lane,
                    .heads_per_lane = lanes.heads_per_lane,
                    .choices = selector_.DeviceChoices(layer),
                    .row_choices = selector_.row_choices(),
                    .first_candidate = policy_.retention.sink_stripes};
  list_of_head_.clear();
  const size_t earlier = choosings_.size();
  int64_t hits = 0;
  for (int64_t head = 0; head < lanes.shape.kv_heads; ++head) {
    const AttentionLists::List& list = lists_.For(lanes, head, pass.sliding_tokens);
    list_of_head_.push_back(list.kind.copies ? 1 : 0);
    whole.lists[list_of_head_.back()] = list.view();
    if (Reaches(layer, head, lanes.LaneOf(head), list, hits)) continue;
    choosings_.resize(earlier);
    return false;
  }
  reading_pinned_ = reading_pinned_ || choosings_.size() > earlier;
  whole.list_of_head = list_of_head_;
  backend_.AttendByLists(lanes.shape, whole);
  cache().Count(hits, 0);
  return true;
}

bool MappedAttention::Reaches(int64_t layer, int64_t kv_head, int64_t lane,
                              const AttentionLists::List& list, int64_t& hits) {
  // Every tile of rows reads these again, so a wave should bring them over the bus once.
  for (const auto& [kv, first, end] : list.extents) {
    if (kv->Farthest(partition(), lane, first, end) != Residence::kDevice) return false;
    hits += end - first;
  }
  for (const int64_t row : list.choosing_rows) {
    const BatchLayout::Row& own = batch_.rows()[row];
    const Sequence& seq = *own.group->seq;
    const Residence farthest = seq.kv.Farthest(partition(), lane, policy_.retention.sink_stripes,
                                               seq.WindowStart(own.position));
    if (farthest == Residence::kElsewhere) return false;
    if (farthest == Residence::kDevice) {
      hits += selector_.Count(row);
    } else {
      choosings_.push_back({layer, row, kv_head, lane});
    }
  }
  return true;
}

// A cache that is too small for them all takes the first, so that a later step still finds some.
void MappedAttention::Finish() {
  if (choosings_.empty()) return;
  Wave wave(cache());
  int64_t left_out = 0;
  for (const auto& [layer, row, kv_head, lane] : choosings_) {
    const BlockTable& kv = batch_.rows()[row].group->seq->kv;
    for (const Choice& choice : selector_.Choices(layer, row, kv_head)) {
      if (!wave.Add(kv.Block(policy_.retention.sink_stripes + choice.block, lane))) ++left_out;
    }
  }
  wave.Start();
  wave.Wait();
  cache().Count(0, left_out);
}

}  // namespace longhaul
