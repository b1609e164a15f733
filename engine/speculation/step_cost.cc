#include "engine/speculation/step_cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace longhaul {
namespace {

// A slope is 0 while memory bounds a step and 1 once arithmetic does. The prior passes from one to
// the other around this many rows, as on a CPU, and neighbouring slopes err alike.
constexpr double kBalancedRows = 6;
constexpr double kSlopeDeviation = 0.3;
constexpr double kNeighbourCorrelation = 0.7;
constexpr double kLeastSlope = 0.02;

// Standard deviations: of one timing, and of what may change between two.
constexpr double kNoise = 0.08;
constexpr double kLevelDrift = 0.025;
constexpr double kSlopeDrift = 0.005;
// A timing further off than this many deviations counts as only this far.
constexpr double kOutlier = 2.5;

}  // namespace

StepCost::StepCost() {
  for (size_t i = 1; i < kTerms; ++i) {
    const double rows = std::sqrt(kKnots[i - 1] * kKnots[i]);
    mean_[i] = rows / (rows + kBalancedRows);
    for (size_t j = 1; j < kTerms; ++j) {
      covariance_[i][j] = kSlopeDeviation * kSlopeDeviation *
                          std::pow(kNeighbourCorrelation, std::max(i, j) - std::min(i, j));
    }
  }
  covariance_[0][0] = 1e4;
}

StepCost::Vector StepCost::WeightsOf(int64_t rows) {
  Vector weights = {1};
  const auto count = static_cast<double>(rows);
  for (size_t i = 1; i < kTerms && count > kKnots[i - 1]; ++i) {
    weights[i] = std::log(std::min(count, kKnots[i]) / kKnots[i - 1]);
  }
  return weights;
}

void StepCost::Observe(int64_t rows, double seconds) {
  Loosen(kLevelDrift, kSlopeDrift);
  const Vector weights = WeightsOf(rows);
  const auto weigh = [&](const Vector& terms) {
    return std::inner_product(terms.begin(), terms.end(), weights.begin(), 0.0);
  };
  Vector spread = {};
  std::transform(covariance_.begin(), covariance_.end(), spread.begin(), weigh);
  const double variance = weigh(spread) + kNoise * kNoise;
  const double limit = kOutlier * std::sqrt(variance);
  const double error = std::clamp(std::log(std::max(seconds, 1e-9)) - weigh(mean_), -limit, limit);
  for (size_t i = 0; i < kTerms; ++i) {
    mean_[i] += spread[i] / variance * error;
    for (size_t j = 0; j < kTerms; ++j) covariance_[i][j] -= spread[i] * spread[j] / variance;
  }
  known_ = true;
}

void StepCost::Unsettle() { Loosen(0.5, 0.05); }

void StepCost::Loosen(double level, double slope) {
  covariance_[0][0] += level * level;
  for (size_t i = 1; i < kTerms; ++i) {
    if (covariance_[i][i] < kSlopeDeviation * kSlopeDeviation) covariance_[i][i] += slope * slope;
  }
}

double StepCost::Seconds(int64_t rows) const {
  const Vector weights = WeightsOf(rows);
  double sum = mean_[0];
  for (size_t i = 1; i < kTerms; ++i) {
    sum += weights[i] * std::max(kLeastSlope, mean_[i] - std::sqrt(covariance_[i][i]) / 3);
  }
  return std::exp(sum);
}

}  // namespace longhaul
