#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace longhaul {

// A prompt and its answer so far. Many questions can share one document's tokens.
struct Transcript {
  int64_t size() const { return std::ssize(shared) + std::ssize(own); }
  int32_t operator[](int64_t position) const {
    return position < std::ssize(shared) ? shared[position] : own[position - std::ssize(shared)];
  }
  // Its tokens from there on, in one piece.
  std::vector<int32_t> From(int64_t position) const {
    const int64_t split = std::min(position, std::ssize(shared));
    std::vector<int32_t> tokens(shared.begin() + split, shared.end());
    tokens.insert(tokens.end(), own.begin() + (position - split), own.end());
    return tokens;
  }

  std::span<const int32_t> shared;
  std::vector<int32_t> own;
};

}  // namespace longhaul
