#include "engine/server/metrics.h"

#include <fmt/core.h>

namespace longhaul::server {

void Metrics::CountRequest(std::string_view route, int status) {
  const std::lock_guard lock(mutex_);
  ++requests_[{std::string(route), status}];
}

void Metrics::CountAnswer(const Answer& answer) {
  const std::lock_guard lock(mutex_);
  prompt_tokens_ += answer.prompt_tokens;
  cached_tokens_ += answer.cached_tokens;
  completion_tokens_ += std::ssize(answer.tokens);
  drafted_ += answer.stats.drafted;
  accepted_ += answer.stats.accepted;
  if (answer.tokens.empty()) return;
  first_token_s_ += answer.stats.first_token_s;
  for (size_t i = 0; i < first_tokens_.size(); ++i) {
    first_tokens_[i] += i == kBounds.size() || answer.stats.first_token_s <= kBounds[i] ? 1 : 0;
  }
}

std::string Metrics::Render(const ServiceStats& stats) const {
  const std::lock_guard lock(mutex_);
  std::string text;
  std::string_view family;
  const auto begin = [&](std::string_view name, std::string_view type, std::string_view help) {
    family = name;
    text += fmt::format("# HELP longhaul_{0} {1}\n# TYPE longhaul_{0} {2}\n", name, help, type);
  };
  const auto sample = [&](std::string_view suffix, auto value) {
    text += fmt::format("longhaul_{}{} {}\n", family, suffix, value);
  };
  const auto type_of = [](std::string_view name) {
    return name.ends_with("_total") ? "counter" : "gauge";
  };
  const auto plain = [&](std::string_view name, std::string_view help, int64_t value) {
    begin(name, type_of(name), help);
    sample("", value);
  };
  const auto by_tier = [&](std::string_view name, std::string_view help,
                           int64_t TierStats::*member) {
    begin(name, type_of(name), help);
    sample(R"({tier="device"})", stats.device.*member);
    sample(R"({tier="host"})", stats.host.*member);
  };

  begin("requests_total", "counter", "Requests that have ended. 499 means that the client left.");
  for (const auto& [key, count] : requests_) {
    sample(fmt::format(R"({{route="{}",status="{}"}})", key.first, key.second), count);
  }
  plain("prompt_tokens_total", "Tokens in the prompts of finished answers.", prompt_tokens_);
  plain("cached_tokens_total", "Those that did not have to be read.", cached_tokens_);
  plain("completion_tokens_total", "Tokens in finished answers.", completion_tokens_);
  plain("drafted_tokens_total", "Guesses that were verified.", drafted_);
  plain("accepted_tokens_total", "Guesses that were right.", accepted_);
  begin("first_token_seconds", "histogram", "From joining the queue to an answer's first token.");
  for (size_t i = 0; i < kBounds.size(); ++i) {
    sample(fmt::format(R"(_bucket{{le="{}"}})", kBounds[i]), first_tokens_[i]);
  }
  sample(R"(_bucket{le="+Inf"})", first_tokens_.back());
  sample("_sum", first_token_s_);
  sample("_count", first_tokens_.back());

  plain("answers_running", "Answers in the batch.", stats.running);
  plain("answers_waiting", "Answers that wait for a place in it.", stats.waiting);
  plain("kept_prompts", "Earlier prompts that are open for reuse.", stats.kept_prompts);
  plain("kv_tokens", "Tokens of all those, in any tier.", stats.kv_tokens);
  plain("planned_bytes", "The most main memory that any plan has had.", stats.planned_bytes);
  plain("peak_resident_bytes", "The most that the process has used.", stats.peak_resident_bytes);
  by_tier("cache_hits_total", "Blocks that were in a cache when wanted.", &TierStats::hits);
  by_tier("cache_misses_total", "Blocks that came from the tier below.", &TierStats::misses);
  by_tier("cache_peak_bytes", "The most that a cache has held.", &TierStats::peak_bytes);
  return text;
}

}  // namespace longhaul::server
