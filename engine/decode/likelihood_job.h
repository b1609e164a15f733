#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/decode/job.h"
#include "engine/decode/reader.h"

namespace longhaul {

// Asks the language model how likely a question is at some places in a text that it has read. Each
// place costs only the question's tokens, since the KV of what leads up to it is stored.
class LikelihoodJob final : public Job {
 public:
  // Gets the question's log-probability at each place.
  using NextStage = std::function<std::unique_ptr<Job>(std::span<const float> logprobs)>;

  struct Order {
    Claim claim;
    std::shared_ptr<const Reading> reading;
    std::span<const int32_t> text;  // It starts with the reading's tokens, and outlives the job.
    std::span<const BlockRange> retired;
    std::vector<int64_t> places;  // Each is how many of the text's tokens come first.
    std::string question;
    NextStage next;
  };

  // This stage scores the place after those that have `logprobs`.
  LikelihoodJob(Runtime& runtime, Completion& completion, Order order,
                std::vector<float> logprobs = {});

  Claim claim() const override { return order_.claim; }
  void Start(const Plan& plan) override;
  Span Pending() override;
  void Apply(const Span& span, int64_t first_row) override;
  std::unique_ptr<Job> Finish() override;

 private:
  Runtime& runtime_;
  Order order_;
  std::vector<float> logprobs_;
  std::optional<Track> track_;
  std::vector<int32_t> tokens_;  // From where the track forks.
  int64_t scored_tokens_ = 0;    // The last of them.
  int64_t fed_tokens_ = 0;
};

}  // namespace longhaul
