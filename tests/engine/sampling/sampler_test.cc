#include "engine/sampling/sampler.h"

#include <gmock/gmock.h>

#include "engine/model/sampling_defaults.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "tests/support/errors.h"

namespace longhaul {
namespace {

// What the settings leave out is off.
Sampler SamplerFor(const SamplingSettings& settings, int64_t candidates) {
  return {Resolve(settings, Greedy()), candidates};
}

using testing::Fails;

constexpr float kLargest = std::numeric_limits<float>::max();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Evenly spread over [-spread, spread], the same with every standard library.
std::vector<float> RandomLogits(size_t size, float spread, uint32_t seed = 1) {
  std::mt19937 random(seed);
  std::vector<float> logits(size);
  for (float& logit : logits) logit = spread * (static_cast<float>(random()) * 0x1p-31F - 1);
  return logits;
}

// The distribution that the settings describe, by a full sort in double precision.
std::vector<double> Expected(const std::vector<float>& logits, const SamplingSettings& settings,
                             const std::vector<int32_t>& accepted) {
  std::vector<double> scores(logits.begin(), logits.end());
  for (size_t id = 0; id < scores.size(); ++id) {
    const auto count = static_cast<double>(std::count(accepted.begin(), accepted.end(), id));
    if (count == 0) continue;
    scores[id] *= scores[id] > 0 ? 1 / settings.repetition_penalty : settings.repetition_penalty;
    scores[id] -= settings.presence_penalty + count * settings.frequency_penalty;
  }
  std::vector<size_t> ids(scores.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::stable_sort(ids.begin(), ids.end(), [&](auto a, auto b) { return scores[a] > scores[b]; });
  if (settings.top_k > 0) ids.resize(std::min<size_t>(settings.top_k, ids.size()));

  const auto weight = [&](size_t id) {
    return std::exp((scores[id] - scores[ids[0]]) / settings.temperature);
  };
  double total = 0;
  for (const size_t id : ids) total += weight(id);
  std::vector<double> shares(scores.size());
  double kept = 0;
  for (const size_t id : ids) {
    if (kept >= settings.top_p * total || weight(id) < settings.min_p) break;
    kept += shares[id] = weight(id);
  }
  for (double& share : shares) share /= kept;
  return shares;
}

// Every likely token is drawn, no excluded token is, and chi-square is below its 99.99th percentile
// (by the Wilson-Hilferty approximation).
void ExpectFits(const std::vector<int>& counts, const std::vector<double>& shares) {
  const double draws = std::accumulate(counts.begin(), counts.end(), 0.0);
  double chi_square = 0;
  double freedom = -1;
  for (size_t id = 0; id < shares.size(); ++id) {
    EXPECT_EQ(counts[id] > 0, shares[id] > 0) << "token " << id;
    if (shares[id] == 0) continue;
    ASSERT_GT(shares[id] * draws, 5) << "too few draws to judge token " << id;
    chi_square += std::pow(counts[id] - shares[id] * draws, 2) / (shares[id] * draws);
    ++freedom;
  }
  ASSERT_GT(freedom, 0);
  const double variance = 2 / (9 * freedom);
  EXPECT_LT(chi_square, freedom * std::pow(1 - variance + 3.72 * std::sqrt(variance), 3));
}

void ExpectFrequencies(const std::vector<float>& logits, const SamplingSettings& settings,
                       const std::vector<int32_t>& accepted = {}, int draws = 20'000) {
  Sampler sampler = SamplerFor(settings, std::ssize(logits));
  for (const int32_t token : accepted) sampler.Accept(token);
  std::vector<int> counts(logits.size());
  for (int position = 0; position < draws; ++position) ++counts.at(sampler.Pick(logits, position));
  ExpectFits(counts, Expected(logits, Resolve(settings, Greedy()), accepted));
}

TEST(LogSumExp, MatchesDoublePrecisionAtEveryLengthAndScale) {
  for (const size_t size : {1, 2, 3, 4, 5, 7, 8, 9, 127, 128, 129, 1000, 151'936}) {
    for (const float spread : {0.0F, 1.0F, 15.0F, 300.0F}) {
      const std::vector<float> logits = RandomLogits(size, spread);
      double sum = 0;
      for (const double logit : logits) sum += std::exp(logit);
      EXPECT_NEAR(LogSumExp(logits), std::log(sum), 1e-6 + 1.2e-7 * std::abs(std::log(sum)))
          << size << " logits within " << spread;
    }
  }
}

TEST(LogSumExp, SurvivesTheEndsOfTheRange) {
  EXPECT_EQ(LogSumExp(std::vector{-kLargest, kLargest, 0.0F}), kLargest);
  EXPECT_EQ(LogSumExp(std::vector{-kLargest}), -kLargest);
  EXPECT_EQ(LogSumExp(std::vector{-200.0F, 5.0F}), 5.0F);
}

TEST(LogSumExp, RefusesANonFiniteLogitAtAnyPlace) {
  for (const float bad : {std::nanf(""), kInfinity, -kInfinity}) {
    for (size_t at = 0; at < 19; ++at) {
      std::vector<float> logits = RandomLogits(19, 5);
      logits[at] = bad;
      EXPECT_THAT([&] { LogSumExp(logits); }, Fails(ErrorCode::kNumeric, "not finite")) << at;
    }
    EXPECT_THAT([&] { LogSumExp(std::vector(16, bad)); }, Fails(ErrorCode::kNumeric, "not finite"));
  }
}

TEST(Sampler, GreedyTakesTheLowestIdAmongTheLargest) {
  for (int size = 1; size < 20; ++size) {
    for (int best = 0; best < size; ++best) {
      std::vector<float> logits(size, -7);
      logits[best] = logits.back() = -3;
      EXPECT_EQ(SamplerFor({}, size).Pick(logits, 0), best);
    }
  }
}

TEST(Sampler, NeverPicksPadding) {
  const std::vector<float> logits = {0, 30, 0, 90, 90};
  EXPECT_EQ(SamplerFor({}, 3).Pick(logits, 0), 1);
  EXPECT_EQ(SamplerFor({.temperature = 1}, 3).Pick(logits, 0), 1);
}

TEST(Sampler, PenaltiesApplyToGreedyPicks) {
  const auto pick = [](const SamplingSettings& settings, std::vector<float> logits, int times) {
    Sampler sampler = SamplerFor(settings, 2);
    for (int i = 0; i < times; ++i) sampler.Accept(0);
    return sampler.Pick(logits, 0);
  };
  EXPECT_EQ(pick({.repetition_penalty = 2}, {4, 3}, 0), 0);
  EXPECT_EQ(pick({.repetition_penalty = 2}, {4, 3}, 1), 1);
  EXPECT_EQ(pick({.repetition_penalty = 2}, {-2, -3}, 1), 1);
  EXPECT_EQ(pick({.presence_penalty = 0.6}, {4, 3}, 5), 0);
  EXPECT_EQ(pick({.presence_penalty = 1.1}, {4, 3}, 1), 1);
  EXPECT_EQ(pick({.frequency_penalty = 0.6}, {4, 3}, 1), 0);
  EXPECT_EQ(pick({.frequency_penalty = 0.6}, {4, 3}, 2), 1);
}

TEST(Sampler, FrequenciesFollowTheTemperature) {
  for (const double temperature : {0.7, 1.0, 5.0}) {
    ExpectFrequencies(RandomLogits(23, 1.5), {.temperature = temperature, .seed = 3});
  }
}

TEST(Sampler, FrequenciesFollowEachFilter) {
  const std::vector<float> logits = RandomLogits(61, 1.5);
  for (const int64_t k : {2, 7, 31, 60, 61, 1000}) {
    ExpectFrequencies(logits, {.temperature = 1, .top_k = k});
  }
  for (const double p : {0.1, 0.5, 0.97}) {
    ExpectFrequencies(logits, {.temperature = 1, .top_p = p});
    ExpectFrequencies(logits, {.temperature = 1, .min_p = p / 2});
  }
}

TEST(Sampler, FrequenciesFollowPenaltiesAndAllFiltersTogether) {
  for (const double min_p : {0.01, 0.4}) {
    SamplingSettings settings = {.temperature = 0.8, .top_p = 0.85, .min_p = min_p, .seed = 9};
    settings.repetition_penalty = 1.3;
    settings.presence_penalty = 0.2;
    settings.frequency_penalty = -0.15;
    for (const int64_t k : {0, 20}) {
      settings.top_k = k;
      ExpectFrequencies(RandomLogits(61, 2), settings, {1, 1, 1, 2, 3, 4, 4, 60});
    }
  }
}

TEST(Sampler, FiltersBreakTiesTowardsTheLowerId) {
  const std::vector<float> level(40, 2.5F);
  ExpectFrequencies(level, {.temperature = 1, .top_k = 3}, {}, 1000);
  ExpectFrequencies(level, {.temperature = 1, .top_p = 0.25}, {}, 1000);
}

TEST(Sampler, FrequenciesHoldOverSeedsAtOnePosition) {
  const std::vector<float> logits = RandomLogits(23, 1.5);
  std::vector<int> counts(logits.size());
  for (uint64_t seed = 0; seed < 20'000; ++seed) {
    ++counts.at(SamplerFor({.temperature = 1, .seed = seed}, 23).Pick(logits, 7));
  }
  ExpectFits(counts, Expected(logits, Resolve({.temperature = 1}, Greedy()), {}));
}

TEST(Sampler, NeighbouringSeedsAndPositionsAreIndependent) {
  const std::vector<float> level(4, 0);
  Sampler first = SamplerFor({.temperature = 1, .seed = 1}, 4);
  Sampler second = SamplerFor({.temperature = 1, .seed = 2}, 4);
  std::vector<int> counts(64);
  for (int at = 0; at < 20'000; at += 2) {
    ++counts.at(16 * first.Pick(level, at) + 4 * first.Pick(level, at + 1) +
                second.Pick(level, at));
  }
  ExpectFits(counts, std::vector(64, 1.0 / 64));
}

TEST(Sampler, APickHasNoEffectOnLaterPicks) {
  const SamplingSettings settings = {.temperature = 1, .top_p = 0.9, .presence_penalty = 1};
  Sampler plain = SamplerFor(settings, 100);
  Sampler disturbed = SamplerFor(settings, 100);
  for (int position = 0; position < 100; ++position) {
    const std::vector<float> logits = RandomLogits(100, 3, position);
    disturbed.Pick(RandomLogits(100, 9, 1000 + position), position + 1);
    const int32_t token = plain.Pick(logits, position);
    ASSERT_EQ(disturbed.Pick(logits, position), token);
    plain.Accept(token);
    disturbed.Accept(token);
  }
}

TEST(Sampler, TheTightestSettingsAreGreedy) {
  const std::vector<float> logits = RandomLogits(5000, 10);
  const auto best = std::max_element(logits.begin(), logits.end()) - logits.begin();
  for (const SamplingSettings& settings :
       {SamplingSettings{.temperature = 5e-324}, SamplingSettings{.temperature = 100, .top_k = 1},
        SamplingSettings{.temperature = 100, .top_p = 5e-324},
        SamplingSettings{.temperature = 1, .min_p = 1}}) {
    Sampler sampler = SamplerFor(settings, 5000);
    for (int position = 0; position < 10; ++position) {
      EXPECT_EQ(sampler.Pick(logits, position), best);
    }
  }
}

TEST(Sampler, APenaltyCannotOverflowALogit) {
  Sampler sampler = SamplerFor({.temperature = 1, .top_p = 0.5, .repetition_penalty = 0.01}, 3);
  sampler.Accept(2);
  EXPECT_EQ(sampler.Pick(std::vector{-kLargest, 0.0F, kLargest}, 0), 2);
}

}  // namespace
}  // namespace longhaul
