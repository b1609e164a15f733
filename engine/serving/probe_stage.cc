#include "engine/serving/probe_stage.h"

#include <utility>

namespace longhaul {

ProbeStage::ProbeStage(Worker& worker, Claim claim, Continuation prompt, int64_t end)
    : worker_(worker), claim_(claim), prompt_(std::move(prompt)), end_(end) {
  const AttentionPolicy& policy = worker.model().policy();
  if (policy.Retrieves(end) && policy.copy_lanes > 0) blocks_ = policy.Candidates(end - 1);
}

void ProbeStage::Start() {
  if (blocks_ == 0) return;
  const Setup& setup = worker_.model().setup();
  peaks_.clear();
  for (const Partition& partition : setup.partitions) {
    peaks_.emplace_back(*partition.device, setup.MostCopyLanes(partition) * row_bytes(),
                        "the question's votes");
    partition.device->Zero(peaks_.back().bytes());
  }
  seq_.emplace(prompt_.Fork(worker_));
  seq_->peak_votes = peaks_;
  seq_->peak_stride = blocks_;
}

std::vector<float> ProbeStage::Votes() const {
  std::vector<float> votes(blocks_);
  std::vector<float> peaks(blocks_);
  for (size_t i = 0; i < peaks_.size(); ++i) {
    Device& device = *worker_.model().setup().partitions[i].device;
    for (int64_t at = 0; at < peaks_[i].size(); at += row_bytes()) {
      device.CopyOut(peaks.data(), peaks_[i].data() + at, row_bytes());
      for (int64_t block = 0; block < blocks_; ++block) votes[block] += peaks[block];
    }
  }
  return votes;
}

}  // namespace longhaul
