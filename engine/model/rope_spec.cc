// Every kind of scaling slows each pair of channels by some share of one factor. Linear scaling
// slows them all. Llama 3 and YaRN spare the pairs that turned many times within the length of
// pretraining, and differ in the ramp between those and the rest.
#include "engine/model/rope_spec.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <string_view>

namespace longhaul {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr double kDefaultTheta = 10000;
constexpr double kMaxFactor = 1e6;
constexpr std::string_view kOriginalKey = "original_max_position_embeddings";

// What each kind of scaling reads.
struct RopeScaling {
  const ConfigObject& config;
  const ConfigObject& parameters;  // rope_scaling or rope_parameters.
  double theta;
  int64_t max_positions;

  double Required(std::string_view key, double min) const {
    const std::optional<double> value = parameters.Number(key, min, kMaxFactor);
    if (!value) parameters.Reject(key, "this type of RoPE needs it");
    return *value;
  }

  // The length of pretraining, before any scaling. As in transformers, the top level wins.
  std::optional<int64_t> OriginalTokens() const {
    return (config.Has(kOriginalKey) ? config : parameters)
        .Integer(kOriginalKey, 1, kMaxModelTokens);
  }
};

// `share` is clamped: at 0 the frequency is kept, and at 1 it is divided by `factor`.
double Slow(double frequency, double factor, double share) {
  return std::lerp(frequency, frequency / factor, std::clamp(share, 0.0, 1.0));
}

int64_t Stretch(int64_t tokens, double factor) {
  return std::min<int64_t>(std::llround(static_cast<double>(tokens) * factor), kMaxModelTokens);
}

void ScaleLinearly(const RopeScaling& scaling, RopeSpec& rope) {
  const double factor = scaling.Required("factor", 1);
  for (double& frequency : rope.frequencies) frequency /= factor;

  // Some publishers count the factor in max_position_embeddings and some don't, so it is applied
  // only when another key settles the matter. Too short a length only starts retrieval earlier.
  if (const std::optional<int64_t> original = scaling.OriginalTokens()) {
    rope.trained_tokens = Stretch(*original, factor);
  } else if (const auto stated =
                 scaling.config.Integer("max_sequence_length", 1, kMaxModelTokens)) {
    rope.trained_tokens =
        std::clamp(*stated, scaling.max_positions, Stretch(scaling.max_positions, factor));
  }
}

// The trained length stays max_position_embeddings: Llama 3.2's factor reaches twice as far.
void ScaleAsLlama3(const RopeScaling& scaling, RopeSpec& rope) {
  const double factor = scaling.Required("factor", 1);
  const double low_turns = scaling.Required("low_freq_factor", 1 / kMaxFactor);
  const double high_turns = scaling.Required("high_freq_factor", 1 / kMaxFactor);
  if (high_turns <= low_turns) {
    scaling.parameters.Reject("high_freq_factor", "it must be more than low_freq_factor");
  }
  const auto original =
      static_cast<double>(scaling.OriginalTokens().value_or(scaling.max_positions));
  for (double& frequency : rope.frequencies) {
    const double turns = original * frequency / kTurn;
    frequency = Slow(frequency, factor, (high_turns - turns) / (high_turns - low_turns));
  }
}

// attention_factor is the magnitude itself, and attn_factor multiplies the usual one.
double YarnMagnitude(const ConfigObject& parameters, double factor) {
  if (const auto stated = parameters.Number("attention_factor", 0.01, 100)) return *stated;
  const auto magnitude = [&](double weight) { return 1 + 0.1 * weight * std::log(factor); };
  const double above = parameters.Number("mscale", 0, 100).value_or(0);
  const double below = parameters.Number("mscale_all_dim", 0, 100).value_or(0);
  return parameters.Number("attn_factor", 0.01, 100).value_or(1) *
         (above > 0 && below > 0 ? magnitude(above) / magnitude(below) : magnitude(1));
}

void ScaleAsYarn(const RopeScaling& scaling, RopeSpec& rope) {
  const ConfigObject& parameters = scaling.parameters;
  const int64_t original = scaling.OriginalTokens().value_or(scaling.max_positions);
  // Without a factor, two different lengths imply one.
  const bool implied = !parameters.Has("factor") && scaling.max_positions > original;
  const double factor =
      implied ? static_cast<double>(scaling.max_positions) / static_cast<double>(original)
              : scaling.Required("factor", 1);

  const auto turns = [&](std::string_view key, double fallback) {
    return parameters.Number(key, 1 / kMaxFactor, kMaxFactor).value_or(fallback);
  };
  const double fast_turns = turns("beta_fast", 32);
  const double slow_turns = turns("beta_slow", 1);
  if (fast_turns < slow_turns) {
    parameters.Reject("beta_fast", fmt::format("it must be at least beta_slow, {}", slow_turns));
  }

  // The ramp is linear in the pair's number, between the pairs that make those many turns.
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_making = [&](double count) {
    return pairs * std::log(static_cast<double>(original) / (count * kTurn)) /
           std::log(scaling.theta);
  };
  double first = pair_making(fast_turns);
  double last = pair_making(slow_turns);
  if (parameters.Bool("truncate").value_or(true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);  // The last channel, not pair: models were trained so.
  const double width = last == first ? 0.001 : last - first;
  for (size_t i = 0; i < rope.frequencies.size(); ++i) {
    rope.frequencies[i] =
        Slow(rope.frequencies[i], factor, (static_cast<double>(i) - first) / width);
  }
  rope.magnitude *= YarnMagnitude(parameters, factor);
  rope.trained_tokens = Stretch(original, factor);
}

void RefuseUnsupportedLayout(const ConfigObject& object) {
  if (object.Number("partial_rotary_factor", 0, 1).value_or(1) != 1) {
    object.Reject("partial_rotary_factor", "only models that rotate the whole head are supported");
  }
  for (const char* layer_type : {"full_attention", "sliding_attention"}) {
    if (object.IsObject(layer_type)) {
      object.Reject(layer_type, "RoPE that differs between layers is not supported");
    }
  }
}

}  // namespace

RopeSpec ReadRopeSpec(const ConfigObject& config, int64_t head_dim, int64_t max_positions) {
  const std::optional<ConfigObject> older = config.Object("rope_scaling");
  const std::optional<ConfigObject> newer = config.Object("rope_parameters");

  // Later places win. Model cards have users add rope_scaling by hand, so it may sit beside a
  // rope_parameters that holds the only rope_theta.
  double theta = kDefaultTheta;
  for (const auto& place : {std::optional(config), newer, older}) {
    if (!place) continue;
    RefuseUnsupportedLayout(*place);
    theta = place->Number("rope_theta", 2, 1e15).value_or(theta);
  }

  RopeSpec rope{.trained_tokens = max_positions};
  for (int64_t channel = 0; channel < head_dim; channel += 2) {
    rope.frequencies.push_back(
        std::pow(theta, -static_cast<double>(channel) / static_cast<double>(head_dim)));
  }

  // A GGUF file has Llama 3's scaling worked out, pair by pair.
  const std::vector<double> divisors = config.Numbers("rope_divisors", 1 / kMaxFactor, kMaxFactor);
  if (!divisors.empty() && divisors.size() != rope.frequencies.size()) {
    config.Reject("rope_divisors", "there must be one for each pair of channels");
  }
  for (size_t i = 0; i < divisors.size(); ++i) rope.frequencies[i] /= divisors[i];
  // It may also multiply the magnitude, with any type of scaling or none.
  rope.magnitude = config.Number("rope_attn_factor", 0.01, 100).value_or(1);

  const std::optional<ConfigObject>& parameters = older ? older : newer;
  if (!parameters) return rope;
  const RopeScaling scaling{config, *parameters, theta, max_positions};
  const std::string_view type_key =
      parameters->Has("type") && !parameters->Has("rope_type") ? "type" : "rope_type";
  const std::optional<std::string> type = parameters->String(type_key);
  if (!type) {
    if (parameters->Has("factor"))
      parameters->Reject(type_key, "a factor means nothing without it");
  } else if (*type == "linear") {
    ScaleLinearly(scaling, rope);
  } else if (*type == "llama3") {
    ScaleAsLlama3(scaling, rope);
  } else if (*type == "yarn") {
    ScaleAsYarn(scaling, rope);
  } else if (*type != "default") {
    parameters->Reject(type_key,
                       "the supported types of RoPE are default, linear, llama3 and yarn");
  }
  return rope;
}

}  // namespace longhaul
