#include "engine/cli/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

namespace longhaul::cli {
namespace {

using Json = nlohmann::ordered_json;

// A float is printed as the double that it equals, so it reads back exactly at either width. A path
// need not be UTF-8, which JSON must be.
std::string Line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json TierJson(const TierStats& tier) {
  return {{"hits", tier.hits}, {"misses", tier.misses}, {"peak_bytes", tier.peak_bytes}};
}

Json StatsJson(const Stats& stats) {
  Json json = {{"read_tokens_per_s", stats.read_tokens_per_s},
               {"first_token_s", stats.first_token_s},
               {"decode_tokens_per_s", stats.decode_tokens_per_s},
               {"drafted", stats.drafted},
               {"accepted", stats.accepted},
               {"disk_reads", stats.disk_reads},
               {"device", TierJson(stats.device)},
               {"host", TierJson(stats.host)},
               {"disk", TierJson(stats.disk)}};
  if (stats.experts.peak_bytes > 0) json["experts"] = TierJson(stats.experts);
  return json;
}

}  // namespace

std::string AnswerJson(const Answer& answer, bool with_prompt_logprobs) {
  Json sources = Json::array();
  for (const Source& source : answer.sources) {
    sources.push_back({{"path", source.path},
                       {"first_line", source.first_line},
                       {"last_line", source.last_line},
                       {"text", source.text}});
    if (!source.place.empty()) sources.back()["place"] = source.place;
  }
  Json json = {{"text", answer.text},
               {"tokens", answer.tokens},
               {"logprobs", answer.logprobs},
               {"finish_reason", answer.finish_reason == FinishReason::kStop ? "stop" : "length"},
               {"prompt_tokens", answer.prompt_tokens},
               {"cached_tokens", answer.cached_tokens},
               {"sources", sources},
               {"looped", answer.looped},
               {"weak_match", answer.weak_match},
               {"omitted_sources", answer.omitted_sources},
               {"quick", answer.quick},
               {"needs_whole", answer.needs_whole},
               {"unread_files", answer.unread_files},
               {"stats", StatsJson(answer.stats)}};
  if (answer.reasoning_tokens > 0) json["reasoning"] = answer.reasoning;
  if (with_prompt_logprobs) json["prompt_logprobs"] = answer.prompt_logprobs;
  return Line(json);
}

std::string ErrorJson(std::string_view message) { return Line({{"error", message}}); }

std::string ReadJson(const std::optional<std::string>& name, int64_t tokens,
                     int64_t cached_tokens) {
  return Line({{"name", name ? Json(*name) : Json()},
               {"tokens", tokens},
               {"cached_tokens", cached_tokens}});
}

std::string ContextJson(const SavedContext& context) {
  return Line({{"name", context.name},
               {"named", context.named},
               {"models", context.models},
               {"source", context.source},
               {"tokens", context.tokens},
               {"bytes", context.bytes},
               {"last_use", std::chrono::system_clock::to_time_t(context.last_use)}});
}

std::string PlanJson(const Plan& plan) {
  const auto list = [](const std::vector<Plan::Item>& items) {
    Json json = Json::array();
    for (const Plan::Item& item : items)
      json.push_back({{"name", item.name}, {"bytes", item.bytes}});
    return json;
  };
  Json gpus = Json::array();
  for (const Plan::Gpu& gpu : plan.gpus) {
    gpus.push_back({{"name", gpu.name},
                    {"layers", gpu.layers},
                    {"streamed_layers", gpu.streamed_layers},
                    {"memory", list(gpu.memory)},
                    {"memory_bytes", gpu.memory_bytes},
                    {"memory_allowed_bytes", gpu.memory_allowed_bytes}});
  }
  Json retrieving;
  if (plan.retrieving) {
    retrieving = {{"exact_tokens", plan.retrieving->exact_tokens},
                  {"kv_bytes", plan.retrieving->kv_bytes},
                  {"read_s", plan.retrieving->read_s},
                  {"decode_tokens_per_s", plan.retrieving->decode_tokens_per_s}};
  }
  return Line({{"device", plan.device},
               {"tokens", plan.tokens},
               {"memory", list(plan.memory)},
               {"memory_bytes", plan.memory_bytes},
               {"memory_allowed_bytes", plan.memory_allowed_bytes},
               {"device_memory", list(plan.device_memory)},
               {"device_memory_bytes", plan.device_memory_bytes},
               {"device_memory_allowed_bytes", plan.device_memory_allowed_bytes},
               {"gpus", gpus},
               {"streamed_layers", plan.streamed_layers},
               {"experts", plan.experts},
               {"experts_in_memory", plan.experts_in_memory},
               {"kv_bytes", plan.kv_bytes},
               {"disk_bytes", plan.disk_bytes},
               {"disk_allowed_bytes", plan.disk_allowed_bytes},
               {"saved_tokens", plan.saved_tokens},
               {"read_s", plan.read_s},
               {"decode_tokens_per_s", plan.decode_tokens_per_s},
               {"retrieving", retrieving}});
}

std::string FindingJson(const Finding& finding) {
  return Line({{"subject", finding.subject}, {"ok", finding.ok}, {"text", finding.text}});
}

std::string TokensJson(const std::vector<int32_t>& tokens) {
  // By hand, since a tree of a book's tokens would be several times the size of its text.
  std::string json = R"({"tokens":[)";
  for (const int32_t token : tokens) json += std::to_string(token) + ",";
  if (!tokens.empty()) json.pop_back();
  return json + "]}\n";
}

std::string ContextsTable(const std::vector<SavedContext>& contexts,
                          std::chrono::system_clock::time_point now) {
  constexpr double kDay = 86'400;
  std::vector<std::array<std::string, 6>> rows = {
      {"name", "tokens", "size", "last use", "model", "source"}};
  for (const SavedContext& context : contexts) {
    const double age = std::max(0.0, std::chrono::duration<double>(now - context.last_use).count());
    rows.push_back(
        {context.named ? context.name : "(" + context.name + ")", ShowCount(context.tokens),
         ShowBytes(context.bytes),
         (age < 2 * kDay ? ShowDuration(age) : fmt::format("{:.0f} days", age / kDay)) + " ago",
         fmt::format("{}", fmt::join(context.models, ", ")), context.source});
  }
  std::array<size_t, 6> widths = {};
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const auto& row : rows) {
    table +=
        fmt::format("{:<{}}  {:>{}}  {:>{}}  {:<{}}  {:<{}}  {}\n", row[0], widths[0], row[1],
                    widths[1], row[2], widths[2], row[3], widths[3], row[4], widths[4], row[5]);
  }
  return table;
}

std::string PlanTable(const Plan& plan) {
  std::string table;
  const auto row = [&](std::string_view name, const std::string& value) {
    table += fmt::format("{:<10}{}\n", name, value);
  };
  row("device", plan.device);
  row("text", fmt::format("{} tokens; with an answer, {} of keys and values",
                          ShowCount(plan.tokens), ShowBytes(plan.kv_bytes)));
  const auto itemise = [&](std::string_view name, const std::vector<Plan::Item>& items,
                           int64_t bytes, int64_t allowed_bytes) {
    row(name, fmt::format("{} of {} allowed", ShowBytes(bytes), ShowBytes(allowed_bytes)));
    for (const Plan::Item& item : items)
      row("", fmt::format("{:>10}  {}", ShowBytes(item.bytes), item.name));
  };
  for (const Plan::Gpu& gpu : plan.gpus) {
    const bool several = plan.gpus.size() > 1;
    itemise(several ? gpu.name : "gpu", gpu.memory, gpu.memory_bytes, gpu.memory_allowed_bytes);
    if (several) row("", fmt::format("for {} of the layers", gpu.layers));
  }
  itemise("memory", plan.memory, plan.memory_bytes, plan.memory_allowed_bytes);
  if (plan.streamed_layers > 0) {
    row("streamed", fmt::format("{} layers, from memory in every step", plan.streamed_layers));
  }
  if (plan.experts_in_memory < plan.experts) {
    row("experts",
        fmt::format("{} of each layer's {} in memory; the times below leave out reading the others",
                    plan.experts_in_memory, plan.experts));
  }
  row("disk", plan.disk_bytes == 0 ? "none needed"
                                   : fmt::format("{} of {} allowed", ShowBytes(plan.disk_bytes),
                                                 ShowBytes(plan.disk_allowed_bytes)));
  if (plan.saved_tokens > 0)
    row("saved", ShowCount(plan.saved_tokens) + " tokens, by an earlier read");
  const auto duration = [](double seconds) {
    return seconds < 1 ? "under 1s" : "about " + ShowDuration(seconds);
  };
  const auto rate = [](double tokens_per_s) {
    return fmt::format("about {:.{}f} tokens/s", tokens_per_s, tokens_per_s < 10 ? 1 : 0);
  };
  row("reading", duration(plan.read_s));
  row("decoding", rate(plan.decode_tokens_per_s));
  if (const std::optional<Plan::Retrieving>& other = plan.retrieving) {
    row("attention", "exact, since the model was trained for this length");
    row("", fmt::format("--set attention.exact_tokens={} retrieves instead, and may answer worse:",
                        other->exact_tokens));
    row("", fmt::format("{} of keys and values, {} to read, {}", ShowBytes(other->kv_bytes),
                        duration(other->read_s), rate(other->decode_tokens_per_s)));
  }
  return table;
}

std::string ShowBytes(int64_t bytes) {
  constexpr std::array<const char*, 7> kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1023.5; ++unit) amount /= 1024;
  return fmt::format("{:.{}f} {}", amount, unit > 0 && amount < 99.95 ? 1 : 0, kUnits[unit]);
}

std::string ShowCount(int64_t count) {
  std::string text = std::to_string(count);
  for (auto at = std::ssize(text) - 3; at > (count < 0 ? 1 : 0); at -= 3) text.insert(at, ",");
  return text;
}

std::string ShowDuration(double seconds) {
  const int64_t whole = std::llround(std::min(1e15, seconds));
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m {:02}s", whole / 60, whole % 60);
  return fmt::format("{}h {:02}m", ShowCount(whole / 3600), whole / 60 % 60);
}

}  // namespace longhaul::cli
