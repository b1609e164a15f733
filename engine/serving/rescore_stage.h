#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/serving/prefix.h"
#include "engine/serving/stage.h"

namespace longhaul {

// Asks the language model how likely a question is after one passage, in a short prompt of its own.
class RescoreStage final : public Stage {
 public:
  // Of a passage and what leads up to it. The whole prompt then fits the room that the request has
  // for its passages.
  static int64_t MostTokens(const AttentionPolicy& policy);

  // The prompt starts with `opening`, as the prefix does, which outlives the stage.
  RescoreStage(Worker& worker, Claim claim, const Prefix& prefix, std::span<const int32_t> opening,
               std::span<const int32_t> passage, std::string_view question);

  Claim claim() const override { return claim_; }
  void Start() override;
  Span Pending() override;
  void Apply(const Span& span, int64_t first_row) override;

  float logprob() const { return logprob_; }

 private:
  Worker& worker_;
  Claim claim_;
  const Prefix& prefix_;
  int64_t shared_tokens_;
  std::optional<Sequence> seq_;
  std::vector<int32_t> tokens_;  // From where the sequence forks.
  int64_t scored_tokens_ = 0;    // The last of them.
  int64_t fed_tokens_ = 0;
  float logprob_ = 0;
};

}  // namespace longhaul
