#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/runtime.h"
#include "engine/speculation/suffix_index.h"
#include "engine/stopwatch.h"

namespace longhaul {

// Whole stripes of tokens that are read as document, to be forked from.
struct Reading {
  std::vector<int32_t> tokens;
  Track track;  // Parked, once it has them all.
  SuffixIndex suffixes;
  int64_t cached_tokens = 0;  // Shared with another reading, or taken up from the disk.
  double tokens_per_s = 0;
};

// All that a reading needs but its steps. If the plan has the KV going to disk, it is written as it
// is made, and a read that was cut short goes on from where it stopped.
class Reader {
 public:
  // The tokens are admitted. Unless it `resumes`, all that the track lacks go through the model.
  Reader(Runtime& runtime, Reading& reading, const Plan& plan, bool resumes);

  std::span<const int32_t> rest() const {
    return std::span(reading_.tokens).subspan(reading_.track.kv.tokens());
  }
  void AfterStep();
  void Finish();

 private:
  void Resume();

  Runtime& runtime_;
  Reading& reading_;
  Stopwatch stopwatch_;
};

// Reads admitted tokens alone, in the widest steps.
Reading ReadDocument(Runtime& runtime, std::span<const int32_t> tokens, const Plan& plan);

}  // namespace longhaul
