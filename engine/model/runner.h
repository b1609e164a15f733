// The forward pass of every supported family, for every back end: a step through each partition,
// and then the head.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "engine/common/memory_needs.h"
#include "engine/model/partition_runner.h"

namespace longhaul {

class ModelRunner {
 public:
  // A step has at most `step_rows` rows.
  ModelRunner(const Setup& setup, Weights weights, int64_t step_rows);

  static void Declare(const Setup& setup, const Workload& workload, MemoryNeeds& needs);
  // What it needs besides the weights, for a text of `stripes`.
  static int64_t DeviceBytes(const Setup& setup, const Partition& partition, int64_t step_rows,
                             int64_t stripes);
  static int64_t HostBytes(const Setup& setup, int64_t step_rows);
  // On the device, for each sequence, and again for one that has provisional tokens.
  static int64_t StateBytes(const Setup& setup, const Partition& partition);

  int64_t step_rows() const { return step_rows_; }
  const DraftRoom& draft_room() const { return batch().room(); }
  // The most that a step can have. One that reads starts at `position`.
  int64_t MostRows(int64_t position, bool prefill) const;
  uint64_t weights_checksum() const { return weights_.checksum(); }
  Weights& weights() { return weights_; }
  const Weights& weights() const { return weights_; }

  // Makes room for retrieving from a text of `stripes`.
  void ReserveSelection(int64_t stripes, bool index_on_host);

  // Runs one step and adds its tokens to their sequences, which are all different. A retrieving
  // sequence's index has caught up. A sequence with drafts waits for Keep.
  void Forward(std::span<const Span> spans, CopyProbe* probe = nullptr);

  // Adds the drafts on the path to a row of the last step to their sequence, and drops the others.
  // The row of a span's last token keeps none.
  void Keep(int64_t row);

  // The logits after a row of the last step, valid until the next call. They are computed a slice
  // of rows at a time, so asking for rows in order is quick and takes little memory.
  float* DeviceLogits(int64_t row);
  std::span<const float> Logits(int64_t row);
  // What its span's sampler picked in advance after a row of the last step, if it did.
  std::optional<Picked> PickedAfter(int64_t row) const;
  // Writes what the head takes for a row of the last step, which had logits, to the device.
  void CopyHidden(int64_t row, float* out);

 private:
  const BatchLayout& batch() const { return partitions_.back().batch(); }
  const ResidualStream& stream() const { return partitions_.back().stream(); }

  Step BeginStep(std::span<const Span> spans, CopyProbe* probe);
  // Gives what has to be copied out for those picks, which may be nothing.
  Device::Download PickInAdvance(std::span<const Span> spans);

  const Setup& setup_;
  Backend& backend_;
  Weights weights_;
  int64_t step_rows_;
  std::deque<PartitionRunner> partitions_;
  Buffer logits_;  // A slice of rows.
  Buffer device_picks_;
  int64_t last_storing_layer_ = 0;
  std::vector<float> host_logits_;

  // Of the last step.
  std::vector<int64_t> logit_rows_;
  int64_t slice_begin_ = 0;  // In logit_rows_.
  int64_t slice_end_ = 0;
  std::vector<PickJob> picks_;
  std::vector<int64_t> picked_rows_;
  std::vector<Picked> picked_;
};

}  // namespace longhaul
