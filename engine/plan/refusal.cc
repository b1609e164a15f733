// Why a demand doesn't fit, and what would.
#include <fmt/core.h>

#include "engine/plan/planner.h"
#include "engine/settings/speculation_modes.h"
#include "io/units.h"
#include "longhaul/error.h"

namespace longhaul {

namespace {

// The largest value in [0, most] that fits, if any does. Smaller values fit whenever larger do.
template <typename Fits>
std::optional<int64_t> Largest(int64_t most, const Fits& fits) {
  if (!fits(0)) return std::nullopt;
  int64_t low = 0;
  while (low < most) {
    const int64_t middle = low + (most - low + 1) / 2;
    if (fits(middle)) {
      low = middle;
    } else {
      most = middle - 1;
    }
  }
  return low;
}

}  // namespace

bool Planner::FitsWith(std::string_view key, std::string_view value, const Demand& demand,
                       const Limits& limits, std::optional<int64_t> step_rows) const {
  Config config = setup_.config;
  config.Set(key, value);
  Platform platform = setup_.platform;
  platform.files = setup_.files;
  platform.cuts.clear();
  for (const Partition& partition : std::span(setup_.partitions).subspan(1))
    platform.cuts.push_back(partition.first_layer);
  Reporter silent({.on_notice = [](std::string_view /*text*/) {}});
  const Setup setup(config, silent, std::move(platform));
  return Planner(*this, setup).FitWithin(demand, limits, step_rows).has_value();
}

// Every setting named has been tried.
std::optional<std::string> Planner::Remedy(const Demand& demand, const Limits& limits,
                                           std::optional<int64_t> step_rows) const {
  // Sets of tiers to make automatic, as bits, the smallest sets first.
  for (const int tiers : {1, 2, 4, 3, 5, 6, 7}) {
    const bool disk = (tiers & 1) != 0;
    const bool host = (tiers & 2) != 0;
    const bool device = (tiers & 4) != 0;
    const Limits changed = {device ? Capacity{} : limits.device, host ? Capacity{} : limits.host,
                            disk ? DiskBytes({}) : limits.disk_bytes, limits.free_disk_bytes};
    if (!FitWithin(demand, changed, step_rows)) continue;
    return fmt::format("this would fit:{}{}{}", device ? " --set cache.device=auto" : "",
                       host ? " --set cache.host=auto" : "", disk ? " --set cache.disk=auto" : "");
  }
  Demand unsaved = demand;
  unsaved.saves = false;
  if (demand.saves && FitWithin(unsaved, limits, step_rows)) {
    return "this would fit: --set cache.persist=false";
  }
  // Only before the weights have loaded.
  for (const char* type : {"q8", "q4"}) {
    if (step_rows) break;
    const WeightSizes quantised(setup_, false, type);
    Limits smaller = limits;
    smaller.weights = &quantised;
    if (FitWithin(demand, smaller, step_rows)) {
      return fmt::format("this would fit: --set model.weights={}", type);
    }
  }
  for (const MemoryOwner& owner : owners_) {
    Limits less = limits;
    less.without = &owner;
    if (!owner.off_switch.empty() && FitWithin(demand, less, step_rows)) {
      return "this would fit: " + owner.off_switch;
    }
  }
  const auto fits = [&](int64_t tokens, int64_t answer_tokens) {
    Demand less = demand;
    less.tokens = tokens;
    less.prefilled.tokens =
        std::max<int64_t>(0, demand.prefilled.tokens - (demand.tokens - tokens));
    less.answer_tokens = answer_tokens;
    return FitWithin(less, limits, step_rows).has_value();
  };
  const auto answer =
      Largest(demand.answer_tokens, [&](int64_t n) { return fits(demand.tokens, n); });
  if (answer > 0) return fmt::format("this would fit: --set sampling.max_tokens={}", *answer);
  const auto text =
      Largest(demand.tokens, [&](int64_t n) { return fits(n, demand.answer_tokens); });
  if (text > 0) return fmt::format("this would fit: a text of up to {} tokens", *text);
  return std::nullopt;
}

void Planner::Refuse(const Demand& demand, const Limits& limits,
                     std::optional<int64_t> step_rows) const {
  // What is short once the GPU has been given all the relief that it needs, or that there is.
  const int64_t rows = step_rows.value_or(kNarrowestRows);
  Demand more = demand;
  more.expert_slots = LeastExperts(demand);
  more.index_on_host = more.index_on_host || (on_gpu_ && IsWorthMoving(demand));
  Plan plan = Size(more, limits, rows).plan;
  while (!FitsDevice(plan) && StreamMore(more, limits, rows)) {
    Plan other = Size(more, limits, rows).plan;
    if (SpareBytes(FullestGpu(other)) > SpareBytes(FullestGpu(plan))) plan = std::move(other);
  }
  const bool device_is_short = !FitsDevice(plan);
  const Plan::Gpu host = {.name = setup_.host().name(),
                          .memory = plan.memory,
                          .memory_bytes = plan.memory_bytes,
                          .memory_allowed_bytes = plan.memory_allowed_bytes};
  const Plan::Gpu& shortest = device_is_short ? FullestGpu(plan) : host;
  const int64_t tokens = demand.tokens + demand.answer_tokens + demand.other_tokens;
  std::string message;
  if (!device_is_short && FitsMemory(plan)) {
    message =
        fmt::format("the KV of {} tokens {}, so it needs {} in {} (cache.dir), and {} are allowed",
                    tokens, demand.saves ? "is to be kept" : "doesn't fit the block cache",
                    FormatBytes(plan.disk_bytes), setup_.cache_dir.string(),
                    FormatBytes(plan.disk_allowed_bytes));
  } else {
    const SpeculationSettings& speculation = setup_.config.speculation;
    const char* drafts = speculation.drafts.size() > 1 ? "its drafts" : "its draft";
    const std::string who =
        speculation.drafts.empty() || !RunsModels(speculation)
            ? (tokens > 0 ? fmt::format("the model and {} tokens need", tokens) : "the model needs")
        : tokens > 0 ? fmt::format("the model, {} and {} tokens need", drafts, tokens)
                     : fmt::format("the model and {} need", drafts);
    message =
        fmt::format("{} {} on {}, and {} are allowed", who, FormatBytes(shortest.memory_bytes),
                    shortest.name, FormatBytes(shortest.memory_allowed_bytes));
  }
  const char* separator = "\n  ";
  for (const Plan::Item& item : shortest.memory) {
    if (item.bytes == 0) continue;
    message += fmt::format("{}{} {}", separator, item.name, FormatBytes(item.bytes));
    separator = ", ";
  }
  std::optional<std::string> remedy = Remedy(demand, limits, step_rows);
  const auto offer = [&](const std::string& setting) {
    remedy = (remedy ? *remedy + "\n  so would" : "this would fit:") + " --set " + setting;
  };
  Demand retrieving = demand;
  retrieving.prefilled.every_head = false;
  if (setup_.policy.PromptMode(demand.prefilled.tokens) == AttentionMode::kWhole &&
      FitWithin(retrieving, limits, step_rows)) {
    offer(fmt::format("attention.exact_tokens={}", setup_.policy.exact_tokens));
  }
  if (setup_.config.cache.experts > 0 && FitsWith("cache.experts", "0", demand, limits, step_rows))
    offer("cache.experts=0");
  if (!setup_.shape.q8 && FitsWith("cache.kv", "q8", demand, limits, step_rows))
    offer("cache.kv=q8");
  const char* otherwise =
      on_gpu_ ? "free some memory, use a smaller model, or try --device cpu"
              : "no setting would make it fit: free some memory, or use a smaller model";
  throw Error(ErrorCode::kDoesNotFit, message + "\n  " + remedy.value_or(otherwise));
}

}  // namespace longhaul
