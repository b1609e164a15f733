#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "engine/decode/job.h"
#include "engine/decode/reader.h"
#include "engine/sampling/picker.h"

namespace longhaul {

// A prompt that goes on from a reading, with which it shares its first stripes.
struct Continuation {
  // Keeps the tokens of `prompt` that it doesn't share. It shares none from `retrieve_from` on.
  Continuation(const Runtime& runtime, std::shared_ptr<const Reading> reading,
               const Transcript& prompt, int64_t retrieve_from);

  Track Fork(Runtime& runtime) const;
  // Of a job that answers it, on that fork once there is one.
  Claim ClaimFor(const Completion& completion, const std::optional<Track>& track) const;
  // What a track still lacks of the first `end` tokens, as far as it has one reach.
  Span Rest(Track& track, int64_t end) const;
  // Whether its own tokens stand apart from the text, and so from the text's runs.
  bool apart() const { return reach == Reach::kNear || frame.first_stripe > 0; }

  std::shared_ptr<const Reading> reading;
  Transcript text;
  int64_t retrieve_from;
  Reach reach = Reach::kRetrieve;       // From there on.
  std::span<const BlockRange> retired;  // These two are as for Track.
  Frame frame;
};

// A request's last stage: feeds the end of its prompt, then decodes.
class AnswerJob final : public Job {
 public:
  // `passages_begin` is as for Guessing.
  AnswerJob(Runtime& runtime, Completion& completion, Continuation prompt, int64_t passages_begin);

  Claim claim() const override { return prompt_.ClaimFor(completion(), track_); }
  void Start(const Plan& plan) override;
  Span Pending() override;
  Guessing* guessing() override;
  void Apply(const Span& span, int64_t first_row) override;
  std::unique_ptr<Job> Finish() override;

 private:
  void ReportPrompt() const;
  // Picks from `row`, and on through the drafts for as long as they are what it picks.
  void Decode(int64_t row, int64_t position);

  Runtime& runtime_;
  Continuation prompt_;
  Stopwatch reading_;
  std::optional<Track> track_;
  std::optional<Picker> picker_;
  Guessing guessing_;  // Its text is empty until the prompt has been fed.
};

}  // namespace longhaul
