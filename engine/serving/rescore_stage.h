#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/serving/prefix.h"
#include "engine/serving/stage.h"

namespace longhaul {

// Asks the language model how likely a question is at one place in a text that it has prefilled.
// That costs only the question's tokens, since the KV of what leads up to it is stored.
class RescoreStage final : public Stage {
 public:
  // `text` runs up to the place, and starts as the prefix does. It and `retired` outlive the stage.
  RescoreStage(Worker& worker, Claim claim, std::shared_ptr<const Prefix> prefix,
               std::span<const int32_t> text, std::span<const BlockRange> retired,
               std::string_view question);

  Claim claim() const override { return claim_; }
  void Start(const Plan& plan) override;
  Span Pending() override;
  void Apply(const Span& span, int64_t first_row) override;

  float logprob() const { return logprob_; }

 private:
  Worker& worker_;
  Claim claim_;
  std::shared_ptr<const Prefix> prefix_;
  std::span<const BlockRange> retired_;
  int64_t shared_tokens_;
  std::optional<Sequence> seq_;
  std::vector<int32_t> tokens_;  // From where the sequence forks.
  int64_t scored_tokens_ = 0;    // The last of them.
  int64_t fed_tokens_ = 0;
  float logprob_ = 0;
};

}  // namespace longhaul
