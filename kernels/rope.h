#pragma once

#include <cstdint>
#include <vector>

namespace longhaul {

// Rotary position embedding. Pair i is channels i and i + pairs() of a head.
class Rope {
 public:
  Rope() = default;
  explicit Rope(std::vector<double> radians_per_position);

  int64_t pairs() const { return std::ssize(frequencies_); }
  const std::vector<double>& frequencies() const { return frequencies_; }

  // The frequencies in units of 2^-64 turns. A product with a position wraps at a whole turn, which
  // reduces the angle exactly, however far into the text.
  const uint64_t* phase_steps() const { return phase_steps_.data(); }

 private:
  std::vector<double> frequencies_;
  std::vector<uint64_t> phase_steps_;
};

}  // namespace longhaul
