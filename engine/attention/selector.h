#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/attention/batch_layout.h"
#include "engine/attention/policy.h"
#include "kernels/backend.h"
#include "kernels/device.h"

namespace longhaul {

// Picks the blocks that a step's retrieving rows attend to, one layer at a time. Each row carries
// the votes of the token before it on its own path, so a rejected draft leaves no trace.
//
// Choices are made on the device. A GPU keeps those of every layer until the step is over, so that
// the host need not wait for any.
class Selector {
 public:
  // It serves the layers of the batch's partition. `shape` has the sizes of every layer that
  // selects.
  Selector(const HeadShape& shape, std::span<const LayerLanes> lanes, const AttentionPolicy& policy,
           const BatchLayout& batch, int64_t step_rows);

  // For a step's choices, on the device and again on the host.
  static int64_t ChoicesBytes(const Backend& backend, const HeadShape& shape,
                              const AttentionPolicy& policy, int64_t layers, int64_t step_rows);
  // The rest of what the device has, for a text of so many stripes.
  static int64_t WorkspaceBytes(const Backend& backend, const HeadShape& shape, int64_t step_rows,
                                int64_t stripes);
  // The rest of what the host has.
  static int64_t HostBytes(const HeadShape& shape, const AttentionPolicy& policy, int64_t layers,
                           int64_t step_rows, DraftRoom room);

  // Makes room for a text of this many stripes, whose index may be `on_host`.
  void Reserve(int64_t stripes, bool on_host);
  // Of the device's memory, for a wave of such an index: all that one lane has of it.
  static int64_t WaveBytes(const Backend& backend, const HeadShape& shape, int64_t stripes);

  // Follows the batch's.
  void Begin();
  // Whether the host waits for the choices of each layer of this step.
  bool waits() const { return first_selecting_ != nullptr && !deferred_; }
  void Select(int64_t layer, const float* projections);
  // Brings a layer's choices to the host now.
  void Fetch(int64_t layer);
  // Once every layer has selected, this has to be copied out, and may be empty. Finish then leaves
  // each sequence with the choices of the last of its tokens.
  Device::Download Pending();
  void Finish();
  // Gives a sequence the choices of a draft that is kept.
  void Keep(int64_t row) const;

  // How many blocks a row has for each KV head.
  int64_t Count(int64_t row) const;
  // Those that a lane attends to, which is all of them or none.
  int64_t Count(int64_t row, int64_t lane) const;
  // Whether it has those of the token before it.
  bool Follows(int64_t row) const;

  // False for every lane if no row of the step selects.
  bool IsCopyLane(int64_t lane) const;

  // Those that have reached the host, in text order.
  std::span<const Choice> Choices(int64_t layer, int64_t row, int64_t kv_head) const;
  // [row][row_choices()]
  const Choice* DeviceChoices(int64_t layer) const;
  int64_t row_choices() const { return layer_choices_; }

 private:
  std::span<const Voter> AddVoters(const RowGroup& group, int64_t layer);
  // Only the heads that will attend to their choices scan the index.
  void AddSelections(const Selection& all, int64_t row, int64_t layer);
  // Runs the selections of single heads, a lane of a sequence at a time.
  void SelectInWaves();
  bool HasChoices(int64_t layer) const;
  // Gives the sequences and the drafts a layer's choices, which are on the host.
  void Remember(int64_t layer);
  // A row's choices among `all`, which are the device's or the host's.
  std::span<Choice> Own(Choice* all, int64_t layer, int64_t row) const;
  int64_t OffsetOf(int64_t layer, int64_t row) const;
  // Those of the token before it, which are among `all` if that is in this step.
  std::span<const Choice> Previous(Choice* all, int64_t layer, int64_t row) const;

  const Partition& partition_;
  Device& device_;
  Backend& backend_;
  const HeadShape& shape_;  // Only its sizes count, since the queries get their turn from `turns_`.
  HeadShape head_shape_;    // Of one KV head.
  const AttentionPolicy& policy_;
  const BatchLayout& batch_;
  std::span<const LayerLanes> lanes_;      // By layer.
  int64_t layer_choices_;                  // The room for one row's in one layer.
  std::vector<std::vector<float>> turns_;  // By layer.
  std::vector<Voter> voters_;
  std::vector<Selection> selections_;
  std::vector<Selection> head_selections_;
  int64_t step_rows_;
  Buffer device_choices_;  // [the partition's layer, if they are deferred][row][layer_choices_]
  std::vector<Choice> choices_;  // The same on the host.
  const Sequence* first_selecting_ = nullptr;
  bool deferred_ = false;
  std::vector<Choice> drafted_;  // [draft], each as Sequence::choices.
  Buffer workspace_;
  // For an index on the host.
  std::vector<const IndexPages*> head_indexes_;  // Of head_selections_.
  Buffer wave_;
  std::vector<Link::Transfer> transfers_;
  std::vector<const std::byte*> wave_pages_;
};

}  // namespace longhaul
