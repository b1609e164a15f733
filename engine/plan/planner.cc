#include "engine/plan/planner.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "cache/address_table.h"
#include "cache/saved_index.h"
#include "engine/attention/selector.h"
#include "engine/settings/speculation_modes.h"
#include "io/system.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

// Of the free memory and disk, a tenth is left to the rest of the system.
constexpr int64_t kUsablePercent = 90;
constexpr int64_t kAddressPercent = 2;       // The most of a GPU that its table of addresses takes.
constexpr int64_t kTableBytesPerBlock = 16;  // Its slot number and its checksum.
constexpr int64_t kStackBytesPerThread = 128 << 10;

bool FitsDisk(const Plan& plan) { return plan.disk_bytes <= plan.disk_allowed_bytes; }
bool FitsAll(const Plan& plan) { return FitsDevice(plan) && FitsMemory(plan) && FitsDisk(plan); }

}  // namespace

int64_t Prefilled::Blocks(const Setup& setup, int64_t stripes) const {
  const CheckpointSchedule schedule =
      setup.policy.ScheduleFor(tokens / setup.policy.block_tokens, every_head);
  return schedule.Kept(setup.geometry.lanes, 0, stripes);
}

int64_t Prefilled::MostBlocks(const Setup& setup, int64_t stripes) const {
  const int64_t lanes = setup.geometry.lanes;
  const int64_t branch =
      (setup.policy.retention.window_stripes + CheckpointSchedule::kBranchSlackStripes) * lanes;
  const int64_t dropped =
      setup.policy.ScheduleFor(tokens / setup.policy.block_tokens, every_head).Dropped(0, stripes);
  return Blocks(setup, stripes) + std::min(dropped, branch) +
         (tokens > 0 ? setup.policy.state_blocks : 0);
}

int64_t Demand::longest_tokens() const {
  int64_t longest = tokens + answer_tokens;
  for (const int64_t other : beside) longest = std::max(longest, other);
  return longest;
}

Planner::Planner(const Setup& setup, WeightSizes weights, const StoreFolder& store)
    : setup_(setup),
      store_(store),
      weights_(std::move(weights)),
      program_bytes_(ResidentBytes()),
      on_gpu_(setup.on_gpu()) {
  const std::optional<int64_t>& given = setup.platform.available_memory_bytes;
  int64_t available = given ? *given : AvailableMemoryBytes();
  for (const Partition& partition : setup.partitions) {
    const Link* link = partition.device->link();
    if (link == nullptr) break;
    // An integrated GPU has the weights and the cache, so it gets most of the one pool. Its driver
    // would count the page cache as taken.
    const int64_t shared = link->SharesMainMemory() ? Percent(available, 75) : 0;
    available -= shared;
    gpu_allowed_bytes_.push_back(
        Percent(shared > 0 ? shared : link->AvailableBytes(), kUsablePercent));
  }
  allowed_bytes_ = program_bytes_ + Percent(available, kUsablePercent);
}

Planner::Planner(const Planner& other, const Setup& setup)
    : setup_(setup),
      store_(other.store_),
      weights_(other.weights_),
      program_bytes_(other.program_bytes_),
      allowed_bytes_(other.allowed_bytes_),
      gpu_allowed_bytes_(other.gpu_allowed_bytes_),
      owners_(other.owners_),
      on_gpu_(other.on_gpu_) {}

Planner::Limits Planner::LimitsNow() const {
  const CacheSettings& cache = setup_.config.cache;
  return {cache.device, cache.host, DiskBytes(cache.disk), FreeDiskBytes()};
}

int64_t Planner::MostExperts(const Demand& demand) const {
  const int64_t setting = setup_.config.cache.experts;
  return std::min({weights_.experts, demand.expert_slots, setting > 0 ? setting : kMaxExperts});
}

int64_t Planner::LeastExperts(const Demand& demand) const {
  return setup_.config.cache.experts > 0 ? MostExperts(demand) : 1;
}

int64_t Planner::FreeDiskBytes() const {
  try {
    store_.RequireWritable();
    const std::optional<int64_t>& given = setup_.platform.free_disk_bytes;
    return given ? *given : longhaul::FreeDiskBytes(setup_.cache_dir);
  } catch (const Error&) {
    return 0;  // Only a text that needs the disk is refused for it.
  }
}

int64_t Planner::DiskBytes(const Capacity& disk) const {
  if (disk.unit != Capacity::Unit::kAuto && disk.amount == 0) return 0;
  const int64_t held = setup_.persists() ? store_.Bytes() : 0;
  const int64_t available = FreeDiskBytes() + held;
  switch (disk.unit) {
    case Capacity::Unit::kAuto:
      return held + Percent(available - held, kUsablePercent);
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

int64_t Planner::IndexPageBytes() const {
  return IndexPageBytes(std::ranges::count(setup_.policy.sliding, false), setup_.policy.copy_lanes);
}

int64_t Planner::IndexPageBytes(int64_t lanes, int64_t copy_lanes) const {
  return copy_lanes * setup_.backend().StripBytes(setup_.shape, true) +
         (lanes - copy_lanes) * setup_.backend().StripBytes(setup_.shape, false);
}

int64_t Planner::LedgerAndIndexBytes(int64_t stripes, bool indexed) const {
  const Geometry& geometry = setup_.geometry;
  const int64_t statistics_bytes = IndexLayout::StatisticsBytes(setup_.shape, geometry.lanes);
  return Ledger::Bytes(geometry.lanes, stripes) +
         (indexed ? SavedIndex::FileBytes(statistics_bytes, IndexPageBytes(), stripes) : 0);
}

void Planner::SizeIndex(const Demand& demand, int64_t stripes, int64_t longest_stripes,
                        MemoryNeeds& needs) const {
  const int64_t sequences = demand.sequences();
  // A question has its own copy of the last page, and the copy heads' highest votes. Each sequence
  // beside it may also have pages that are partly empty, for its reading and for its answer.
  const int64_t open_pages = 1 + 4 * (sequences - 1);
  const auto with_spares = [](int64_t pages) { return pages + pages / IndexPages::kPagesPerSpare; };
  const int64_t pages = CeilDiv(stripes, kIndexPageBlocks) + open_pages;
  for (const Partition& partition : setup_.partitions) {
    const int64_t copy_lanes = setup_.MostCopyLanes(partition);
    const int64_t page_bytes =
        partition.device->Footprint(IndexPageBytes(setup_.IndexedLanes(partition), copy_lanes));
    needs.OnDevice(partition.index, "index",
                   sequences * (IndexLayout::StatisticsBytes(setup_.shape, partition.lanes()) +
                                copy_lanes * longest_stripes * int64_t{sizeof(float)}));
    needs.OnDevice(partition.index, "index",
                   demand.index_on_host
                       ? demand.UseOf(partition).index_bytes +
                             with_spares(open_pages + 1) * page_bytes +
                             Selector::WaveBytes(*partition.backend, setup_.shape, longest_stripes)
                       : with_spares(pages) * page_bytes);
  }
  if (!demand.index_on_host) return;
  // Each partition's part of a page is rounded up.
  const Device& host = setup_.host();
  needs.OnHost("index",
               with_spares(pages) * (host.Footprint(IndexPageBytes()) +
                                     (std::ssize(setup_.partitions) - 1) * host.Footprint(1)));
}

// They take most of what main memory has left. Fewer than the GPU holds would be of no use.
void Planner::SizeHostExperts(const Demand& demand, const WeightSizes& weights,
                              Sizing& sizing) const {
  Plan& plan = sizing.plan;
  if (!on_gpu_ || plan.experts_in_memory == plan.experts) return;
  const int64_t bytes = weights.expert_bytes;
  const int64_t most = (plan.memory_allowed_bytes - plan.memory_bytes) / bytes;
  const int64_t count = demand.host_experts > 0 && demand.host_experts <= most
                            ? demand.host_experts
                            : std::min(plan.experts, most - most / 4);
  if (count <= plan.experts_in_memory) return;
  sizing.host_experts = count;
  MemoryNeeds(plan).OnHost("experts", count * bytes);
}

void Planner::SizeWeights(const Demand& demand, const WeightSizes& weights, Plan& plan) const {
  MemoryNeeds needs(plan);
  plan.experts = weights.experts;
  plan.experts_in_memory = MostExperts(demand);
  for (const Partition& partition : setup_.partitions) {
    const WeightSizes::Part& part = weights.parts[partition.index];
    const int64_t streamed = demand.UseOf(partition).streamed_layers;
    plan.streamed_layers += streamed;
    needs.OnDevice(partition.index, "weights", part.DeviceBytes(streamed, plan.experts_in_memory));
    if (streamed > 0) needs.OnHost("weights", part.HostBytes(streamed));
  }
}

// Each sequence has its own copy of a stripe that it shares in part. The table only saves time.
void Planner::SizeAddresses(const Demand& demand, int64_t stripes, Sizing& sizing) const {
  MemoryNeeds needs(sizing.plan);
  for (const Partition& partition : setup_.partitions) {
    const int64_t stripe_bytes =
        AddressTable::DeviceBytes(partition.lanes(), 1, demand.sequences());
    const int64_t addressed =
        std::min(stripes + 2 * demand.sequences(),
                 Percent(gpu_allowed_bytes_[partition.index], kAddressPercent) / stripe_bytes);
    sizing.gpus.push_back({.addressed_stripes = addressed});
    needs.OnDevice(partition.index, "scratch", addressed * stripe_bytes);
  }
  needs.OnHost("text", AddressTable::HostBytes(setup_.geometry.lanes, stripes));
}

Sizing Planner::Size(const Demand& demand, const Limits& limits, int64_t step_rows) const {
  const AttentionPolicy& policy = setup_.policy;
  const Geometry& geometry = setup_.geometry;
  const int64_t own_tokens = demand.tokens + demand.answer_tokens;
  const bool retrieves = demand.self_drafts || policy.Retrieves(demand.longest_tokens());
  const bool calibrates = retrieves || policy.NeedsCopyHeads(demand.longest_tokens());
  const int64_t calibration_tokens = calibrates ? policy.calibration_tokens : 0;
  const int64_t own_stripes =
      CeilDiv(std::max(own_tokens, 2 * calibration_tokens), policy.block_tokens);
  const int64_t stripes = own_stripes + CeilDiv(demand.other_tokens, policy.block_tokens);
  const int64_t longest_stripes =
      std::max(own_stripes, CeilDiv(demand.longest_tokens(), policy.block_tokens));

  Sizing sizing = {.step_rows = step_rows,
                   .index_on_host = demand.index_on_host,
                   .self_drafts = demand.self_drafts};
  Plan& plan = sizing.plan;
  const std::string threads =
      fmt::format(", {} thread{}", setup_.threads, setup_.threads == 1 ? "" : "s");
  plan.device =
      fmt::format("{} ({}{})", setup_.DeviceName(), setup_.BackendName(), on_gpu_ ? "" : threads);
  plan.tokens = demand.tokens;
  plan.kv_bytes = demand.prefilled.Blocks(setup_, CeilDiv(own_tokens, policy.block_tokens)) *
                  geometry.block_bytes;
  plan.memory_allowed_bytes = allowed_bytes_;
  for (size_t i = 0; i < gpu_allowed_bytes_.size(); ++i) {
    const Partition& partition = setup_.partitions[i];
    plan.gpus.push_back({.name = partition.device->name(),
                         .layers = partition.layers(),
                         .streamed_layers = demand.UseOf(partition).streamed_layers,
                         .memory_allowed_bytes = gpu_allowed_bytes_[i]});
    plan.device_memory_allowed_bytes += gpu_allowed_bytes_[i];
  }
  plan.disk_allowed_bytes = limits.disk_bytes;

  MemoryNeeds needs(plan);
  const WeightSizes& weights = limits.weights != nullptr ? *limits.weights : weights_;
  SizeWeights(demand, weights, plan);
  const Workload workload = {.step_rows = step_rows,
                             .sequences = demand.sequences(),
                             .longest_tokens = demand.longest_tokens(),
                             .longest_stripes = longest_stripes,
                             .stripes = stripes,
                             .prompt_tokens = demand.tokens,
                             .text_bytes = demand.text_bytes,
                             .calibration_tokens = calibration_tokens,
                             .self_drafts = demand.self_drafts,
                             .grammars = demand.grammars,
                             .sorted_tokens = demand.sorted_tokens};
  for (const MemoryOwner& owner : owners_) {
    if (&owner != limits.without) owner.declare(setup_, workload, needs);
  }
  needs.OnHost("program",
               program_bytes_ + setup_.threads * kStackBytesPerThread + store_.MemoryBytes());
  if (setup_.platform.request_bytes > 0) needs.OnHost("requests", setup_.platform.request_bytes);
  needs.OnHost("scratch", geometry.most_record_bytes());  // For a repair.
  needs.OnHost("text", stripes * geometry.lanes * kTableBytesPerBlock);
  if (on_gpu_) SizeAddresses(demand, stripes, sizing);
  const bool indexed = retrieves || policy.Retrieves(stripes * policy.block_tokens);
  for (const Partition& partition : setup_.partitions) needs.OnDevice(partition.index, "index", 0);
  if (indexed) SizeIndex(demand, stripes, longest_stripes, needs);
  SizeCaches(demand, limits, own_stripes, stripes, sizing);
  if (demand.saves) {
    const int64_t saved = demand.tokens / policy.block_tokens;
    const int64_t kv_bytes = demand.prefilled.MostBlocks(setup_, saved) * geometry.slot_bytes();
    plan.disk_bytes = LedgerAndIndexBytes(saved, retrieves) + std::max(kv_bytes, plan.disk_bytes);
  } else if (const int64_t unsaved = plan.disk_bytes - demand.saved_bytes;
             demand.saved_bytes > 0 && unsaved > Percent(limits.free_disk_bytes, kUsablePercent) &&
             plan.memory_bytes + unsaved <= plan.memory_allowed_bytes) {
    needs.OnHost("block cache", unsaved);
    plan.disk_bytes = 0;
    sizing.scratch_in_memory = true;
  }
  SizeHostExperts(demand, weights, sizing);
  return sizing;
}

std::optional<Sizing> Planner::FitAsPlaced(const Demand& demand, const Limits& limits,
                                           std::optional<int64_t> step_rows) const {
  const int64_t widest = std::max(setup_.steps.rows, setup_.steps.prefill_rows);
  for (const int64_t rows : {widest, kNarrowRows, kNarrowestRows}) {
    if (rows != step_rows.value_or(rows)) continue;
    Sizing sizing = Size(demand, limits, rows);
    if (!FitsAll(sizing.plan)) continue;
    const int64_t last_exact = std::min(demand.longest_tokens(), setup_.policy.exact_tokens) - 1;
    if (sizing.spills && RunsModels(setup_.config.speculation) &&
        setup_.policy.RetrievalWouldSave(last_exact)) {
      Demand drafting = demand;
      drafting.self_drafts = true;
      if (Sizing indexed = Size(drafting, limits, rows); FitsAll(indexed.plan)) return indexed;
    }
    return sizing;
  }
  return std::nullopt;
}

// A quarter of the room that they could have is left to wider steps and to the KV.
std::optional<Sizing> Planner::FitWithFewerExperts(Demand demand, const Limits& limits,
                                                   std::optional<int64_t> step_rows) const {
  const int64_t least = LeastExperts(demand);
  for (demand.expert_slots = MostExperts(demand) - 1; demand.expert_slots >= least;
       demand.expert_slots -= CeilDiv(demand.expert_slots, 16)) {
    if (!FitAsPlaced(demand, limits, step_rows)) continue;
    demand.expert_slots -= demand.expert_slots / 4;
    return FitAsPlaced(demand, limits, step_rows);
  }
  return std::nullopt;
}

// Not if a wave of it would be much of the whole.
bool Planner::IsWorthMoving(const Demand& demand) const {
  const int64_t stripes = CeilDiv(demand.longest_tokens(), setup_.policy.block_tokens);
  return setup_.policy.Retrieves(demand.longest_tokens()) &&
         CeilDiv(stripes, kIndexPageBlocks) * IndexPageBytes() >
             2 * Selector::WaveBytes(setup_.backend(), setup_.shape, stripes);
}

bool Planner::StreamMore(Demand& demand, const Limits& limits, int64_t step_rows) const {
  const std::vector<Plan::Gpu> gpus = Size(demand, limits, step_rows).plan.gpus;
  const auto fullest = std::ranges::min_element(gpus, {}, [](const Plan::Gpu& gpu) {
    return std::pair(gpu.streamed_layers == gpu.layers, SpareBytes(gpu));
  });
  if (fullest->streamed_layers == fullest->layers) return false;
  demand.gpus.resize(gpus.size());
  ++demand.gpus[fullest - gpus.begin()].streamed_layers;
  return true;
}

std::optional<Sizing> Planner::FitWithin(Demand demand, const Limits& limits,
                                         std::optional<int64_t> step_rows) const {
  std::optional<Sizing> best = FitAsPlaced(demand, limits, step_rows);
  // A token that doesn't retrieve never reads the index, and every token reads the weights.
  if (!best && on_gpu_ && IsWorthMoving(demand)) {
    demand.index_on_host = true;
    best = FitAsPlaced(demand, limits, step_rows);
  }
  if (!best) best = FitWithFewerExperts(demand, limits, step_rows);
  if (best || !on_gpu_) return best;
  // Streaming costs the same for a step of any width, so it is worth a few more layers to have a
  // wider one, or a cache that holds a token's blocks. Each slows decoding, though.
  const auto worth = [](const Sizing& sizing) {
    return std::pair(sizing.step_rows, !sizing.squeezed);
  };
  const int64_t layers = setup_.spec.layer_count();
  int64_t most = layers;
  Demand more = demand;
  more.expert_slots = LeastExperts(demand);
  while (StreamMore(more, limits, step_rows.value_or(kNarrowestRows))) {
    int64_t streamed = 0;
    for (const GpuUse& gpu : more.gpus) streamed += gpu.streamed_layers;
    if (streamed > most) break;
    std::optional<Sizing> sizing = FitAsPlaced(more, limits, step_rows);
    if (!sizing) continue;
    if (!best) most = streamed + CeilDiv(layers, 4);
    if (!best || worth(*sizing) > worth(*best)) best = std::move(sizing);
  }
  return best;
}

std::optional<Sizing> Planner::TryFit(const Demand& demand,
                                      std::optional<int64_t> step_rows) const {
  std::optional<Sizing> sizing = FitAsPlaced(demand, LimitsNow(), step_rows);
  if (sizing && sizing->crowded) sizing.reset();
  return sizing;
}

Sizing Planner::Fit(const Demand& demand, std::optional<int64_t> step_rows) const {
  const Limits limits = LimitsNow();
  if (std::optional<Sizing> sizing = FitWithin(demand, limits, step_rows)) return *sizing;
  Refuse(demand, limits, step_rows);
}

}  // namespace longhaul
