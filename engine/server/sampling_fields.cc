#include "engine/server/sampling_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <random>
#include <utility>

namespace longhaul::server {
namespace {

constexpr int64_t kMostCount = int64_t{1} << 40;

std::vector<std::string> ReadStops(const Fields& fields, const Json& value) {
  constexpr size_t kMostStops = 64;
  constexpr size_t kMostBytes = 1024;
  std::vector<std::string> stops;
  for (const Json& stop : value) {  // A string is a range of itself.
    if (value.is_object() || !stop.is_string() || stops.size() == kMostStops ||
        stop.get_ref<const std::string&>().size() > kMostBytes) {
      fields.Refuse("stop", fmt::format("must be a string, or up to {} strings, of up to {} bytes",
                                        kMostStops, kMostBytes));
    }
    if (!stop.get_ref<const std::string&>().empty()) stops.push_back(stop);
  }
  return stops;
}

}  // namespace

SamplingSettings ReadSampling(const Fields& fields, SamplingSettings settings,
                              std::initializer_list<std::string_view> max_tokens_keys,
                              std::string_view seed_key) {
  fields.Forbid({"logit_bias", "stop_token_ids", "min_tokens", "min_new_tokens", "no_stop_trim",
                 "include_stop_str_in_output", "json_schema", "regex", "ebnf", "grammar",
                 "guided_json", "guided_regex", "guided_choice", "guided_grammar",
                 "structured_outputs", "use_beam_search", "truncate_prompt_tokens"});
  const int64_t unlimited = settings.max_tokens > SamplingSettings::kServiceTokens
                                ? settings.max_tokens
                                : SamplingSettings::kAutoCount;
  for (const std::string_view key : max_tokens_keys) {  // The last wins.
    settings.max_tokens = fields.Integer(key, -1, kMostCount).value_or(settings.max_tokens);
    if (settings.max_tokens == -1) settings.max_tokens = unlimited;
  }
  for (const auto& [key, member] : {std::pair{"temperature", &settings.temperature},
                                    {"top_p", &settings.top_p},
                                    {"min_p", &settings.min_p},
                                    {"repeat_penalty", &settings.repetition_penalty},
                                    {"repetition_penalty", &settings.repetition_penalty},
                                    {"presence_penalty", &settings.presence_penalty},
                                    {"frequency_penalty", &settings.frequency_penalty}}) {
    *member = fields.Number(key).value_or(*member);
  }
  // Other servers have -1 for off, and a top_p of 0 for the likeliest token alone.
  if (const auto top_k = fields.Integer("top_k", -1, kMostCount)) {
    settings.top_k = std::max<int64_t>(0, *top_k);
  }
  if (settings.top_p == 0) settings.top_p = std::numeric_limits<float>::min();
  settings.ignore_eos = fields.Flag("ignore_eos", settings.ignore_eos);
  if (const Json* stop = fields.Find("stop")) settings.stop = ReadStops(fields, *stop);

  const Json* seed = fields.Find(seed_key);
  if (seed != nullptr && !seed->is_number_integer()) {
    fields.Refuse(seed_key, "must be a whole number of 64 bits");
  }
  // Clients send -1 for a new one. The library would also find 2^64 - 1 equal to that.
  if (seed != nullptr && (seed->is_number_unsigned() || *seed != -1)) {
    settings.seed = seed->get<uint64_t>();
  } else if (seed != nullptr || settings.seed == 0) {
    std::random_device random;
    settings.seed = uint64_t{random()} << 32 | random();
  }
  return settings;
}

}  // namespace longhaul::server
