#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace longhaul {

// How often one kind of guess has lately been right. A drafter keeps a slow rate over all its
// sequences, and each sequence a quick one that starts from it.
class HitRate {
 public:
  explicit HitRate(float prior) : prior_(prior) {}
  // `overall` outlives it.
  explicit HitRate(HitRate* overall) : overall_(overall) {}

  float value() const {
    // The slow rate never strays far from its prior, so that one text which nothing predicts can't
    // stop the next from trying.
    if (overall_ == nullptr) return (hits_ + 16 * prior_) / (tries_ + 16);
    return (hits_ + 4 * overall_->value()) / (tries_ + 4);
  }

  void Record(bool hit) {
    const float kept = overall_ == nullptr ? 0.98F : 0.96F;
    hits_ = hits_ * kept + (hit ? 1 : 0);
    tries_ = tries_ * kept + 1;
    if (overall_ != nullptr) overall_->Record(hit);
  }

 private:
  float prior_ = 0;
  HitRate* overall_ = nullptr;
  float hits_ = 0;
  float tries_ = 0;
};

// A sequence's rates, one for each of a drafter's.
inline std::vector<HitRate> FollowRates(std::span<HitRate> overall) {
  std::vector<HitRate> rates;
  rates.reserve(overall.size());
  for (HitRate& rate : overall) rates.emplace_back(&rate);
  return rates;
}

}  // namespace longhaul
