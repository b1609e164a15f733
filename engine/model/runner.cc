#include "engine/model/runner.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/layers/recurrent_states.h"
#include "io/check.h"
#include "kernels/integers.h"

namespace longhaul {
namespace {

int64_t SliceRows(int64_t step_rows) { return CeilDiv(step_rows, 12); }

int64_t LogitsBytes(const Setup& setup, int64_t step_rows) {
  return SliceRows(step_rows) * setup.spec.vocab * int64_t{sizeof(float)};
}

int64_t PicksBytes(int64_t step_rows) { return SliceRows(step_rows) * int64_t{sizeof(Picked)}; }

}  // namespace

void ModelRunner::Declare(const Setup& setup, const Workload& workload, MemoryNeeds& needs) {
  for (const Partition& partition : setup.partitions) {
    needs.OnDevice(partition.index, "scratch",
                   DeviceBytes(setup, partition, workload.step_rows, workload.longest_stripes));
    if (setup.geometry.state_bytes > 0)
      needs.OnDevice(partition.index, "recurrent state",
                     workload.voices() * StateBytes(setup, partition));
  }
  needs.OnHost("scratch", HostBytes(setup, workload.step_rows) +
                              workload.voices() * setup.spec.layer_count() * setup.spec.kv_heads *
                                  setup.policy.top_k * int64_t{sizeof(Choice)} +
                              CopyProbe::HostBytes(setup.shape, setup.spec.layer_count(),
                                                   workload.calibration_tokens));
}

int64_t ModelRunner::DeviceBytes(const Setup& setup, const Partition& partition, int64_t step_rows,
                                 int64_t stripes) {
  return PartitionRunner::DeviceBytes(setup, partition, step_rows, stripes) +
         (partition.is_last ? LogitsBytes(setup, step_rows) + PicksBytes(step_rows) : 0);
}

int64_t ModelRunner::StateBytes(const Setup& setup, const Partition& partition) {
  return partition.device->Footprint(StateBufferBytes(partition, setup.geometry));
}

int64_t ModelRunner::HostBytes(const Setup& setup, int64_t step_rows) {
  int64_t bytes = setup.spec.vocab * int64_t{sizeof(float)};
  for (const Partition& partition : setup.partitions)
    bytes += PartitionRunner::HostBytes(setup, partition, step_rows);
  return bytes;
}

ModelRunner::ModelRunner(const Setup& setup, Weights weights, int64_t step_rows)
    : setup_(setup),
      backend_(setup.backend()),
      weights_(std::move(weights)),
      step_rows_(step_rows),
      logits_(setup.device(), LogitsBytes(setup, step_rows), "scratch"),
      device_picks_(setup.device(), PicksBytes(step_rows), "scratch"),
      host_logits_(setup.spec.vocab) {
  for (const Partition& partition : setup.partitions)
    partitions_.emplace_back(setup, partition, weights_, step_rows);
  for (int64_t i = 0; i < setup.spec.layer_count(); ++i) {
    if (setup.spec.layers[i].stores()) last_storing_layer_ = i;
  }
}

int64_t ModelRunner::MostRows(int64_t position, bool prefill) const {
  const int64_t unit = prefill ? setup_.steps.prefill_rows : 0;
  return std::min(step_rows_, unit > 0 ? unit - position % unit : setup_.steps.rows);
}

void ModelRunner::ReserveSelection(int64_t stripes, bool index_on_host) {
  for (PartitionRunner& partition : partitions_) partition.ReserveSelection(stripes, index_on_host);
}

Step ModelRunner::BeginStep(std::span<const Span> spans, CopyProbe* probe) {
  Step step = {.spans = spans, .probe = probe};
  slice_begin_ = slice_end_ = 0;
  logit_rows_.clear();
  // The last layer's output goes only to the logits, but its attention also votes, or is probed.
  bool whole = probe != nullptr;
  for (const Span& span : spans) {
    if (span.prefill && setup_.steps.prefill_rows > 0) {
      LONGHAUL_CHECK(spans.size() == 1);
      step.prefill_position = span.seq->kv.tokens();
    }
    for (int64_t row = std::ssize(span.tokens) - span.logit_tokens; row < span.rows(); ++row) {
      logit_rows_.push_back(step.rows + row);
    }
    step.rows += span.rows();
    LONGHAUL_CHECK(step.rows <= MostRows(span.seq->kv.tokens(), span.prefill));
    whole = whole || Selects(span.mode) || !logit_rows_.empty();
  }
  if (!whole) step.last_layer = last_storing_layer_;
  return step;
}

// A step that copies nothing out doesn't wait, so the first GPU goes on to the next step while the
// others finish this one.
void ModelRunner::Forward(std::span<const Span> spans, CopyProbe* probe) {
  const Step step = BeginStep(spans, probe);
  for (PartitionRunner& partition : partitions_) partition.Begin(step);
  ReadyStates(setup_.partitions, spans);
  const PartitionRunner* before = nullptr;
  for (PartitionRunner& partition : partitions_)
    partition.Run(step, std::exchange(before, &partition));
  setup_.device().CopyOutEach(std::array{PickInAdvance(spans), partitions_.back().Pending()});
  for (size_t i = 0; i + 1 < partitions_.size(); ++i)
    setup_.partitions[i].device->CopyOutEach(std::array{partitions_[i].Pending()});
  for (PartitionRunner& partition : partitions_) partition.Finish();
  for (const Span& span : spans) span.seq->kv.Append(std::ssize(span.tokens));
  KeepStates(setup_.partitions, spans);
  for (const Span& span : spans) {
    if (!span.provisional && span.drafts.empty()) span.seq->kv.Settle(span.seq->kv.tokens());
  }
}

void ModelRunner::Keep(int64_t row) {
  for (PartitionRunner& partition : partitions_) partition.Keep(row);
  const BatchLayout::Row& kept = batch().rows()[row];
  kept.group->seq->kv.Settle(kept.position + 1);
}

// Only for the first slice of logits. A draft's pick would have to know which tokens come before it
// to apply penalties.
Device::Download ModelRunner::PickInAdvance(std::span<const Span> spans) {
  picks_.clear();
  picked_rows_.clear();
  const int64_t slice = std::min(std::ssize(logit_rows_), SliceRows(step_rows_));
  int64_t end = 0;
  for (const Span& span : spans) {
    end += span.rows();
    if (span.sampler == nullptr || span.logit_tokens != 1) continue;
    const int64_t last = end - std::ssize(span.drafts) - 1;
    for (int64_t row = last; row < (span.sampler->has_penalties() ? last + 1 : end); ++row) {
      if (row > logit_rows_[slice - 1]) break;
      if (slice_end_ == 0) DeviceLogits(logit_rows_.front());
      picks_.push_back({span.sampler, DeviceLogits(row), batch().rows()[row].position + 1});
      picked_rows_.push_back(row);
    }
  }
  backend_.PickEach(picks_, device_picks_.As<Picked>());
  picked_.resize(picks_.size());
  return {picked_.data(), device_picks_.As<Picked>(),
          std::ssize(picked_) * int64_t{sizeof(Picked)}};
}

std::optional<Picked> ModelRunner::PickedAfter(int64_t row) const {
  const auto found = std::ranges::find(picked_rows_, row);
  if (found == picked_rows_.end()) return std::nullopt;
  return picked_[found - picked_rows_.begin()];
}

void ModelRunner::CopyHidden(int64_t row, float* out) {
  const ModelSpec& spec = setup_.spec;
  backend_.RmsNorm(stream().residual + row * spec.hidden, 1, spec.hidden,
                   weights_.output().final_norm, spec.norm_epsilon, out);
}

float* ModelRunner::DeviceLogits(int64_t row) {
  const int64_t at =
      std::lower_bound(logit_rows_.begin(), logit_rows_.end(), row) - logit_rows_.begin();
  LONGHAUL_CHECK(at < std::ssize(logit_rows_) && logit_rows_[at] == row);
  const ModelSpec& spec = setup_.spec;
  if (at < slice_begin_ || at >= slice_end_) {
    slice_begin_ = at;
    slice_end_ = std::min(std::ssize(logit_rows_), at + SliceRows(step_rows_));
    // Normalising gathers the rows, a run of neighbours at a time.
    for (int64_t first = at, end = at + 1; first < slice_end_; first = end++) {
      while (end < slice_end_ && logit_rows_[end] == logit_rows_[end - 1] + 1) ++end;
      backend_.RmsNorm(stream().residual + logit_rows_[first] * spec.hidden, end - first,
                       spec.hidden, weights_.output().final_norm, spec.norm_epsilon,
                       stream().normed + (first - at) * spec.hidden);
    }
    backend_.Multiply({.in = stream().normed,
                       .rows = slice_end_ - at,
                       .weights = weights_.output().head,
                       .out = logits_.As<float>(),
                       .workspace = stream().workspace});
    if (spec.logit_cap > 0)
      backend_.SoftCap(logits_.As<float>(), (slice_end_ - at) * spec.vocab, spec.logit_cap);
  }
  return logits_.As<float>() + (at - slice_begin_) * spec.vocab;
}

std::span<const float> ModelRunner::Logits(int64_t row) {
  setup_.device().CopyOut(host_logits_.data(), DeviceLogits(row),
                          setup_.spec.vocab * int64_t{sizeof(float)});
  return host_logits_;
}

}  // namespace longhaul
