#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/serving/continuation.h"
#include "engine/serving/stage.h"

namespace longhaul {

// Runs a question once, to see where the model's copy heads look.
class ProbeStage final : public Stage {
 public:
  // The question's tokens stop at `end`.
  ProbeStage(Worker& worker, Claim claim, Continuation prompt, int64_t end);

  Claim claim() const override { return Holding(claim_, seq_); }
  void Start() override;
  Span Pending() override { return seq_ ? prompt_.Rest(*seq_, end_) : Span{}; }

  // By block of the index: each copy head's highest vote over the question, summed over them.
  std::vector<float> Votes() const;

 private:
  int64_t row_bytes() const { return blocks_ * int64_t{sizeof(float)}; }

  Worker& worker_;
  Claim claim_;
  Continuation prompt_;
  int64_t end_;
  int64_t blocks_ = 0;         // That can be voted for.
  std::vector<Buffer> peaks_;  // As Sequence has them.
  std::optional<Sequence> seq_;
};

}  // namespace longhaul
