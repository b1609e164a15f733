#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/decode/answer_job.h"

namespace longhaul {

// Runs a question once, to see where the model's copy heads look.
class VoteJob final : public Job {
 public:
  // Gets, by block of the index, each copy head's highest vote over the question, summed over them.
  using NextStage = std::function<std::unique_ptr<Job>(std::vector<float> votes)>;

  // The question's tokens stop at `end`.
  VoteJob(Runtime& runtime, Completion& completion, Continuation prompt, int64_t end,
          NextStage next);

  Claim claim() const override { return prompt_.ClaimFor(completion(), track_); }
  void Start(const Plan& plan) override;
  Span Pending() override { return track_ ? prompt_.Rest(*track_, end_) : Span{}; }
  void Apply(const Span& /*span*/, int64_t /*first_row*/) override {}
  std::unique_ptr<Job> Finish() override;

 private:
  int64_t row_bytes() const { return blocks_ * int64_t{sizeof(float)}; }

  Runtime& runtime_;
  Continuation prompt_;
  int64_t end_;
  NextStage next_;
  int64_t blocks_ = 0;  // That can be voted for.
  Buffer peaks_;
  std::optional<Track> track_;
};

}  // namespace longhaul
