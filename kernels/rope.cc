#include "kernels/rope.h"

#include <cmath>
#include <numbers>
#include <utility>

namespace longhaul {

Rope::Rope(std::vector<double> radians_per_position)
    : frequencies_(std::move(radians_per_position)) {
  for (const double frequency : frequencies_) {
    const double turns = frequency / (2 * std::numbers::pi);
    phase_steps_.push_back(static_cast<uint64_t>(std::ldexp(turns - std::floor(turns), 64)));
  }
}

}  // namespace longhaul
