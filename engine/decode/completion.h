#pragma once

#include <cstdint>
#include <span>

#include "engine/runtime.h"
#include "engine/stopwatch.h"
#include "longhaul/engine.h"

namespace longhaul {

// One request, from its call to its Answer.
class Completion {
 public:
  // Starts the clock and the counters.
  Completion(Runtime& runtime, const Options& options);

  const SamplingSettings& sampling() const { return sampling_; }
  Answer& answer() { return answer_; }

  // With Options::prompt_logprobs, a callback that scores `prompt` as its steps go by. Else empty.
  Runtime::StepCallback PromptScorer(std::span<const int32_t> prompt);

  // Feeds the rest of `prompt` to a track that holds its start, then decodes. Tokens from
  // `retrieve_from` on retrieve. `starts_text` is as for StreamDecoder.
  Answer Finish(Track& track, std::span<const int32_t> prompt, int64_t retrieve_from,
                bool starts_text, const TextCallback& on_text);

 private:
  void Decode(Track& track, int64_t last_row, bool starts_text, const TextCallback& on_text);

  Runtime& runtime_;
  SamplingSettings sampling_;
  bool prompt_logprobs_;
  Stopwatch stopwatch_;
  CacheCounters top_counters_;
  CacheCounters host_counters_;
  Answer answer_;
};

// Continues raw text.
Answer Generate(Runtime& runtime, std::string_view prompt, const TextCallback& on_text,
                const Options& options);

}  // namespace longhaul
