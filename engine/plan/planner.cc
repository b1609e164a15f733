#include "engine/plan/planner.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "engine/model/transformer.h"
#include "io/system.h"
#include "io/units.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

// Wider steps read the weights less often. Past the first, that no longer shows.
constexpr std::array<int64_t, 3> kStepRows = {256, 64, 8};
// Of the free memory and disk, a tenth is left to the rest of the system.
constexpr int64_t kUsablePercent = 90;
// The text and its copies in a prompt, and the ids and offsets of its tokens.
constexpr int64_t kTextBytesPerToken = 56;
constexpr int64_t kTableBytesPerBlock = 16;  // Its slot number and its checksum.
constexpr int64_t kTableBytesPerSlot = 48;   // Its owner, its address and its place in the LRU.
constexpr int64_t kSamplerBytesPerToken = 20;
constexpr int64_t kStackBytesPerThread = 128 << 10;

int64_t Percent(int64_t bytes, int64_t percent) { return bytes / 100 * percent; }

bool FitsMemory(const Plan& plan) { return plan.memory_bytes <= plan.memory_allowed_bytes; }
bool FitsDisk(const Plan& plan) { return plan.disk_bytes <= plan.disk_allowed_bytes; }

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

Planner::Planner(const Setup& setup, int64_t weights_bytes)
    : setup_(setup), weights_bytes_(weights_bytes), program_bytes_(ResidentBytes()) {
  const std::optional<int64_t>& given = setup.platform.available_memory_bytes;
  allowed_bytes_ =
      program_bytes_ + Percent(given ? *given : AvailableMemoryBytes(), kUsablePercent);
}

int64_t Planner::DiskBytes(const Capacity& disk) const {
  if (disk.unit != Capacity::Unit::kAuto && disk.amount == 0) return 0;
  const int64_t available = DiskStore::AvailableBytes(setup_.kv_dir());
  switch (disk.unit) {
    case Capacity::Unit::kAuto:
      return Percent(available, kUsablePercent);
    case Capacity::Unit::kPercent:
      return Percent(available, disk.amount);
    case Capacity::Unit::kBlocks:
      return std::min(available,
                      disk.amount / setup_.geometry.lanes * setup_.geometry.record_bytes());
    case Capacity::Unit::kBytes:
      break;
  }
  return std::min(available, disk.amount);
}

int64_t Planner::IndexBytes(int64_t stripes) const {
  const int64_t lanes = setup_.geometry.lanes;
  const int64_t copy_lanes = setup_.rules.copy_lanes;
  const int64_t page_bytes =
      copy_lanes * setup_.backend().StripBytes(setup_.shape, true) +
      (lanes - copy_lanes) * setup_.backend().StripBytes(setup_.shape, false);
  // A question has its own copy of the last page, and the copy heads' highest votes.
  return (CeilDiv(stripes, kIndexPageBlocks) + 1) * RoundUp(page_bytes, kIoAlignment) +
         (lanes * setup_.shape.head_dim + copy_lanes * stripes) * int64_t{sizeof(float)};
}

Sizing Planner::Size(const Demand& demand, const Limits& limits, int64_t step_rows) const {
  const Rules& rules = setup_.rules;
  const Geometry& geometry = setup_.geometry;
  const int64_t own_tokens = demand.tokens + demand.answer_tokens;
  const bool retrieves = rules.Retrieves(own_tokens);
  const int64_t calibration_tokens = retrieves ? rules.calibration_tokens : 0;
  const int64_t own_stripes =
      CeilDiv(std::max(own_tokens, 2 * calibration_tokens), rules.block_tokens);
  const int64_t stripes = own_stripes + CeilDiv(demand.other_tokens, rules.block_tokens);
  const int64_t blocks = stripes * geometry.lanes;
  const int64_t retained_stripes = rules.retention.sink_stripes + rules.retention.window_stripes;
  // What neither the sink nor the window holds is left for the cache, or else for the disk.
  const int64_t loose_blocks = blocks - std::min(own_stripes, retained_stripes) * geometry.lanes;

  Sizing sizing = {.step_rows = step_rows};
  const int64_t reserved_blocks =
      (retained_stripes + CeilDiv(step_rows, rules.block_tokens) + 1) * geometry.lanes;
  const int64_t slot_cost = geometry.slot_bytes() + kTableBytesPerSlot;
  const int64_t reserve_bytes = std::min(blocks, reserved_blocks) * slot_cost;
  Plan& plan = sizing.plan;
  plan.device = fmt::format("{} ({}, {} thread{})", setup_.device().name(), setup_.backend().name(),
                            setup_.threads, setup_.threads == 1 ? "" : "s");
  plan.tokens = demand.tokens;
  plan.memory = {
      {"weights", weights_bytes_},
      {"program", program_bytes_ + setup_.threads * kStackBytesPerThread},
      {"scratch", Transformer::ScratchBytes(setup_, step_rows, own_stripes) +
                      CopyProbe::HostBytes(setup_.shape, setup_.spec.layers, calibration_tokens) +
                      setup_.spec.vocab * kSamplerBytesPerToken + geometry.record_bytes()},
      {"text", stripes * rules.block_tokens * kTextBytesPerToken + blocks * kTableBytesPerBlock},
      {"index", rules.Retrieves(stripes * rules.block_tokens) ? IndexBytes(stripes) : 0},
      {"sink and window", reserve_bytes},
  };
  for (const Plan::Item& item : plan.memory) plan.memory_bytes += item.bytes;
  plan.memory_allowed_bytes = allowed_bytes_;
  plan.kv_bytes = CeilDiv(own_tokens, rules.block_tokens) * geometry.lanes * geometry.block_bytes;
  plan.disk_allowed_bytes = limits.disk_bytes;

  const int64_t spill_bytes = stripes * geometry.record_bytes();
  switch (limits.host.unit) {
    case Capacity::Unit::kAuto: {
      // Half of what is left, so that later contexts find room for their indexes; all of it if the
      // disk couldn't take the rest.
      const int64_t room = (allowed_bytes_ - plan.memory_bytes) / slot_cost;
      sizing.cache_blocks = spill_bytes <= limits.disk_bytes ? room / 2 : room;
      break;
    }
    case Capacity::Unit::kBytes:
      sizing.cache_blocks = limits.host.amount / geometry.slot_bytes();
      break;
    case Capacity::Unit::kPercent:
      sizing.cache_blocks = Percent(allowed_bytes_, limits.host.amount) / geometry.slot_bytes();
      break;
    case Capacity::Unit::kBlocks:
      sizing.cache_blocks = limits.host.amount;
      break;
  }
  sizing.cache_blocks = std::max<int64_t>(1, sizing.cache_blocks);
  sizing.pool_blocks = std::max(std::min(blocks, reserved_blocks + sizing.cache_blocks),
                                demand.pool_bytes / geometry.slot_bytes());
  plan.memory.push_back({"block cache", sizing.pool_blocks * slot_cost - reserve_bytes});
  plan.memory_bytes += plan.memory.back().bytes;
  plan.disk_bytes = loose_blocks > sizing.cache_blocks ? spill_bytes : 0;
  return sizing;
}

std::optional<Sizing> Planner::TryFit(const Demand& demand, const Limits& limits,
                                      std::optional<int64_t> step_rows) const {
  for (const int64_t rows : kStepRows) {
    if (rows != step_rows.value_or(rows)) continue;
    Sizing sizing = Size(demand, limits, rows);
    if (FitsMemory(sizing.plan) && FitsDisk(sizing.plan)) return sizing;
  }
  return std::nullopt;
}

// Every setting named has been tried.
std::string Planner::Remedy(const Demand& demand, const Limits& limits,
                            std::optional<int64_t> step_rows) const {
  const int64_t all_disk = DiskBytes({});
  if (TryFit(demand, {limits.host, all_disk}, step_rows))
    return "this would fit: --set cache.disk=auto";
  if (TryFit(demand, {{}, limits.disk_bytes}, step_rows))
    return "this would fit: --set cache.host=auto";
  if (TryFit(demand, {{}, all_disk}, step_rows)) {
    return "this would fit: --set cache.host=auto --set cache.disk=auto";
  }
  const auto fits = [&](int64_t tokens, int64_t answer_tokens) {
    return TryFit({tokens, answer_tokens, demand.other_tokens, demand.pool_bytes}, limits,
                  step_rows)
        .has_value();
  };
  const auto answer =
      Largest(demand.answer_tokens, [&](int64_t n) { return fits(demand.tokens, n); });
  if (answer > 0) return fmt::format("this would fit: --set sampling.max_tokens={}", *answer);
  const auto text =
      Largest(demand.tokens, [&](int64_t n) { return fits(n, demand.answer_tokens); });
  if (text > 0) return fmt::format("this would fit: a text of up to {} tokens", *text);
  return "no setting would make it fit: free some memory, or use a smaller model";
}

Sizing Planner::Fit(const Demand& demand, std::optional<int64_t> step_rows) const {
  const Limits limits = {setup_.config.cache.host, DiskBytes(setup_.config.cache.disk)};
  if (std::optional<Sizing> sizing = TryFit(demand, limits, step_rows)) return *sizing;

  const Plan plan = Size(demand, limits, step_rows.value_or(kStepRows.back())).plan;
  const int64_t tokens = demand.tokens + demand.answer_tokens + demand.other_tokens;
  std::string message;
  if (FitsMemory(plan)) {
    message = fmt::format(
        "the KV of {} tokens doesn't fit the block cache, so it needs {} in {} (cache.dir), and {} "
        "are allowed",
        tokens, FormatBytes(plan.disk_bytes), setup_.kv_dir().string(),
        FormatBytes(plan.disk_allowed_bytes));
  } else {
    message = fmt::format(
        "{} {} on {}, and {} are allowed",
        tokens > 0 ? fmt::format("the model and {} tokens need", tokens) : "the model needs",
        FormatBytes(plan.memory_bytes), setup_.device().name(),
        FormatBytes(plan.memory_allowed_bytes));
  }
  const char* separator = "\n  ";
  for (const Plan::Item& item : plan.memory) {
    if (item.bytes == 0) continue;
    message += fmt::format("{}{} {}", separator, item.name, FormatBytes(item.bytes));
    separator = ", ";
  }
  throw Error(ErrorCode::kDoesNotFit, message + "\n  " + Remedy(demand, limits, step_rows));
}

}  // namespace longhaul
