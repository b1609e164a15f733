#pragma once

#include <cstdint>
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
  // `tokens` outlive it.
  explicit SuffixIndex(std::span<const int32_t> tokens);

  // A longest match of the end of `text`.
  Match Find(const Transcript& text) const;

 private:
  std::span<const int32_t> tokens_;
  std::vector<uint32_t> order_;
};

// The same for the places in the text's own part, by a scan. The latest of the longest wins.
Match FindInOwnPart(const Transcript& text);

// The same for the places within `reach` tokens of `position`. The nearest of the longest wins.
Match FindNear(const Transcript& text, int64_t position, int64_t reach);

}  // namespace longhaul
