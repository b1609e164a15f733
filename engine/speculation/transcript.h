#pragma once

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

  std::span<const int32_t> shared;
  std::vector<int32_t> own;
};

}  // namespace longhaul
