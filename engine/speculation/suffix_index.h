#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/speculation/transcript.h"

namespace longhaul {

// A place where the end of a text occurred before.
struct Match {
  static constexpr int64_t kLongest = 24;  // Longer ones are no surer.

  int64_t next = 0;    // The position after it.
  int64_t tokens = 0;  // 0 for none.
};

// A text's positions, sorted by the tokens before each, read backwards. It takes four bytes a
// token, and a search is a binary one however repetitive the text.
class SuffixIndex {
 public:
  SuffixIndex() = default;
  // `tokens` outlive it. `start` is for a text that they begin with. Where they add little to that,
  // the two share its order, and only the new positions are sorted.
  explicit SuffixIndex(std::span<const int32_t> tokens, const SuffixIndex& start);
  explicit SuffixIndex(std::span<const int32_t> tokens) : SuffixIndex(tokens, SuffixIndex()) {}

  // What can be the start of a text that has this one's first `tokens`.
  SuffixIndex Prefix(int64_t tokens) const;

  // A longest match of the end of `text`.
  Match Find(const Transcript& text) const;

 private:
  std::span<const int32_t> tokens_;
  std::shared_ptr<const std::vector<uint32_t>> first_;  // The positions up to some place.
  std::vector<uint32_t> rest_;
};

// The same for the places in the text's own part, by a scan. The latest of the longest wins.
Match FindInOwnPart(const Transcript& text);

// The same for the places within `reach` tokens of `position`. The nearest of the longest wins.
Match FindNear(const Transcript& text, int64_t position, int64_t mode);

}  // namespace longhaul
