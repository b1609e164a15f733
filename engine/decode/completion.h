#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "engine/runtime.h"
#include "engine/sampling/loop_detector.h"
#include "engine/stopwatch.h"
#include "engine/text/stop_filter.h"
#include "engine/text/stream_decoder.h"
#include "longhaul/engine.h"

namespace longhaul {

// The part of a prompt that a request reads as document, in tokens.
struct ReadState {
  int64_t cached = 0;  // Those that it didn't have to.
  int64_t done = 0;
  int64_t total = 0;
};

// One request's result as it comes about: its tokens, its text, why it ends, and its figures.
class Completion {
 public:
  // Starts the clock and the counters. `starts_text` is as for StreamDecoder.
  Completion(Runtime& runtime, const Options& options, bool starts_text, uint64_t client = 0);

  uint64_t client() const { return client_; }
  const SamplingSettings& sampling() const { return sampling_; }
  bool scores_prompt() const { return prompt_logprobs_; }
  // Of the question and the answer.
  Reach reach() const { return reach_; }
  Answer& answer() { return result_.answer; }
  ReadState& read() { return read_; }
  // None if they are ignored.
  std::span<const int32_t> end_tokens() const;

  // Adds the log-probabilities of `next`, each by the logits of a row from `first_row` on.
  void ScorePrompt(int64_t first_row, std::span<const int32_t> next);

  // Adds a token that was picked from a row of the last step.
  void Push(Picked picked, int64_t row);
  // How many more tokens it can take. 0 after an end token, a stop string or a loop.
  int64_t room() const;

  // Each ends it.
  void Close();
  void Fail(const Error& error);
  // For another client's sake. Its owner starts it again.
  void Preempt() { preempted_ = done_ = true; }
  bool done() const { return done_; }
  bool preempted() const { return preempted_; }

  Result& result() { return result_; }

 private:
  Runtime& runtime_;
  uint64_t client_;
  SamplingSettings sampling_;
  bool prompt_logprobs_;
  int64_t top_logprobs_;
  Reach reach_;
  StreamDecoder decoder_;
  StopFilter filter_;
  bool stops_loops_;
  LoopDetector loop_;
  Stopwatch stopwatch_;
  CacheCounters top_counters_;
  CacheCounters host_counters_;

  ReadState read_;
  Result result_;
  bool ended_ = false;
  bool done_ = false;
  bool preempted_ = false;
};

}  // namespace longhaul
