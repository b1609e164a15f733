#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/saved_index.h"
#include "engine/runtime.h"
#include "engine/speculation/suffix_index.h"
#include "engine/stopwatch.h"

namespace longhaul {

// Whole stripes of tokens that are read as document, to be forked from.
struct Reading {
  std::vector<int32_t> tokens;
  Track track;  // Parked, once it has them all.
  SuffixIndex suffixes;
  int64_t cached_tokens = 0;  // Shared with another reading, or found on the disk.
  double tokens_per_s = 0;
};

// A fork has a segment more than its source, and each may have an open file. So that a long chat
// doesn't run out of those, its last short segments are now and then read again as one. Gives how
// many of the first `tokens`, which are whole stripes, to fork from.
int64_t TokensToShare(const Rules& rules, const Reading& source, int64_t tokens);

// How a reading is kept on disk.
struct Saving {
  Label label;
  int64_t spare_bytes = 0;  // As for SaveRequest.
  bool mends = false;       // What is there already is checked whole, after Damage.
  bool adds = true;         // Else what is there is used, and the rest is not kept.
  bool named = false;
};

// All that a reading needs but its steps. One that is saved starts from what the disk has of it,
// and is written as it is made.
class Reader {
 public:
  // The tokens are admitted. The track is empty, or a fork that has their start.
  Reader(Runtime& runtime, Reading& reading, const Plan& plan, const std::optional<Saving>& saving);

  std::span<const int32_t> rest() const {
    return std::span(reading_.tokens).subspan(reading_.track.kv.tokens());
  }
  void AfterStep();
  void Finish();

 private:
  void Open(const Plan& plan, const Saving& saving);
  bool AddIndexPage();
  void NoticeLargeSave() const;

  Runtime& runtime_;
  Reading& reading_;
  std::vector<uint64_t> names_;
  std::optional<SavedIndex> index_;
  bool saves_unnamed_ = false;
  Stopwatch stopwatch_;
};

struct DocumentOptions {
  std::optional<Saving> saving;
  const Reading* base = nullptr;  // If set, what the tokens share with it is not read again.
  // Told how many tokens the disk had, before the others are read.
  std::function<void(int64_t tokens)> on_opened;
  std::optional<int64_t> shared_tokens;  // Of the base's, if not all that can be.
};

// Reads admitted tokens alone, in the widest steps.
Reading ReadDocument(Runtime& runtime, std::span<const int32_t> tokens, const Plan& plan,
                     DocumentOptions options = {});

// Checks every saved stripe of an admitted reading, and makes those that are damaged from their
// tokens again. Each comes out bit for bit, since all before it is sound by then.
void Mend(Runtime& runtime, const Reading& reading);

// Whether its first tokens are in runs of the store, or on their way there.
bool IsSaved(const Reading& reading, int64_t tokens);

// The runs that have its stripes.
std::vector<RunName> RunsOf(const Reading& reading);
Pins PinsOf(const Reading& reading);

// Damage that goes on after so many mendings is an error.
inline constexpr int kMostMendings = 2;

}  // namespace longhaul
