#include "engine/decode/vote_job.h"

#include <utility>

namespace longhaul {

VoteJob::VoteJob(Runtime& runtime, Completion& completion, Continuation prompt, int64_t end,
                 NextStage next)
    : Job(completion),
      runtime_(runtime),
      prompt_(std::move(prompt)),
      end_(end),
      next_(std::move(next)) {
  const Rules& rules = runtime.setup().rules;
  if (rules.Retrieves(end) && rules.copy_lanes > 0) blocks_ = rules.Candidates(end - 1);
}

void VoteJob::Start(const Plan& /*plan*/) {
  if (blocks_ == 0) return;
  const Setup& setup = runtime_.setup();
  peaks_ = Buffer(setup.device(), setup.rules.copy_lanes * row_bytes(), "the question's votes");
  const std::vector<float> zeros(blocks_);
  for (int64_t at = 0; at < peaks_.size(); at += row_bytes()) {
    setup.device().CopyIn(peaks_.data() + at, zeros.data(), row_bytes());
  }
  track_.emplace(prompt_.Fork(runtime_));
  track_->peak_votes = peaks_.As<float>();
  track_->peak_stride = blocks_;
}

std::unique_ptr<Job> VoteJob::Finish() {
  std::vector<float> votes(blocks_);
  std::vector<float> peaks(blocks_);
  for (int64_t at = 0; at < peaks_.size(); at += row_bytes()) {
    runtime_.setup().device().CopyOut(peaks.data(), peaks_.data() + at, row_bytes());
    for (int64_t block = 0; block < blocks_; ++block) votes[block] += peaks[block];
  }
  return next_(std::move(votes));
}

}  // namespace longhaul
