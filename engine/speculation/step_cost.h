#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace longhaul {

// Learns how a step's time grows with its rows, from the steps that run anyway.
//
// The logarithm of the time is a level plus a line between each pair of knots, and a Kalman filter
// sequences them all. The level may drift quickly, with the text's length or the machine's load.
// The slopes may not, so they are learnt from the differences between neighbouring steps.
class StepCost {
 public:
  StepCost();

  void Observe(int64_t rows, double seconds);
  // The steps from now on are of other sequences, or at another depth.
  void Unsettle();

  // Until the first observation, only ratios of Seconds mean anything.
  bool known() const { return known_; }
  // Hopeful where it is unsure, so that a size which hasn't been tried lately gets its turn.
  double Seconds(int64_t rows) const;

 private:
  static constexpr std::array<double, 14> kKnots = {1,  2,  3,  4,  6,  8,   12,
                                                    16, 24, 32, 48, 64, 128, 1024};
  static constexpr size_t kTerms = kKnots.size();  // The level, then the slope up to each knot.
  using Vector = std::array<double, kTerms>;

  static Vector WeightsOf(int64_t rows);
  void Loosen(double level, double slope);

  Vector mean_ = {};
  std::array<Vector, kTerms> covariance_ = {};
  bool known_ = false;
};

}  // namespace longhaul
