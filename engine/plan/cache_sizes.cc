// How many blocks each tier of the cache gets, once all else has its memory.
#include <algorithm>

#include "engine/plan/planner.h"

namespace longhaul {
namespace {

constexpr int64_t kTableBytesPerSlot = BlockCache::kTableBytesPerSlot;
// Each may have several files, each with a queue of its own, and a process may get 1,024
// descriptors.
constexpr int64_t kMostSequencesOnDisk = 64;

struct Room {
  int64_t allowed_bytes;
  int64_t taken_bytes;
};

// What a setting comes to. An automatic size is `auto_percent` of the room that is left.
int64_t CacheBlocks(const Capacity& capacity, Room memory, const Geometry& geometry,
                    int64_t auto_percent) {
  const int64_t room = memory.allowed_bytes - memory.taken_bytes;
  int64_t blocks = capacity.amount;
  switch (capacity.unit) {
    case Capacity::Unit::kAuto:
      blocks = Percent(room, auto_percent) / (geometry.slot_bytes() + kTableBytesPerSlot);
      break;
    case Capacity::Unit::kBytes:
      blocks = capacity.amount / geometry.slot_bytes();
      break;
    case Capacity::Unit::kPercent:
      blocks = Percent(memory.allowed_bytes, capacity.amount) / geometry.slot_bytes();
      break;
    case Capacity::Unit::kBlocks:
      break;
  }
  return std::max<int64_t>(1, blocks);
}

// The most that a partition can have of so many blocks. A stripe keeps all its lanes, or those that
// are indexed, or the copy heads. Which those are isn't known before the model has run.
int64_t MostBlocksOf(const Setup& setup, const Partition& partition, int64_t blocks) {
  if (partition.is_last && setup.geometry.state_bytes > 0) return blocks;
  const auto share = [&](int64_t own, int64_t all) {
    return all > 0 ? CeilDiv(blocks * own, all) : 0;
  };
  return std::max(
      {share(partition.lanes(), setup.geometry.lanes),
       share(setup.IndexedLanes(partition), std::ranges::count(setup.policy.sliding, false)),
       share(setup.MostCopyLanes(partition), setup.policy.copy_lanes)});
}

// The KV that passes through one pool.
struct Traffic {
  // What its pool gets, with so many blocks beyond the reserve.
  int64_t PoolBlocks(int64_t cache_blocks, int64_t taken_blocks) const {
    return std::max(std::min({blocks + reserved, most, reserved + cache_blocks}), taken_blocks);
  }

  int64_t blocks = 0;
  int64_t reserved = 0;
  int64_t most = 0;  // Even if nothing were dropped.
};

}  // namespace

void Planner::SizeCaches(const Demand& demand, const Limits& limits, int64_t own_stripes,
                         int64_t stripes, Sizing& sizing) const {
  const Geometry& geometry = setup_.geometry;
  const int64_t slot_bytes = geometry.slot_bytes();
  Plan& plan = sizing.plan;
  MemoryNeeds needs(plan);
  const int64_t calibration_blocks =
      setup_.policy.NeedsCopyHeads(demand.longest_tokens())
          ? CeilDiv(2 * setup_.policy.calibration_tokens, geometry.block_tokens) * geometry.lanes
          : 0;
  const int64_t blocks =
      std::max(demand.prefilled.MostBlocks(setup_, own_stripes), calibration_blocks) +
      demand.other_blocks;
  const int64_t spill_bytes = blocks * slot_bytes;
  const auto traffic_of = [&](int64_t own_blocks, int64_t lanes, int64_t held_stripes,
                              int64_t state_blocks) {
    const int64_t most = state_blocks > 0 ? CheckpointSchedule::kNever : stripes * lanes;
    return Traffic{std::min(own_blocks, most),
                   std::min(stripes, held_stripes) * lanes + state_blocks, most};
  };
  // An automatic cache leaves room for the indexes of later contexts, unless the disk couldn't take
  // the rest.
  const auto host_blocks = [&] {
    return CacheBlocks(
        limits.host, {plan.memory_allowed_bytes, plan.memory_bytes}, geometry,
        spill_bytes <= limits.disk_bytes || demand.saved_bytes > spill_bytes / 2 ? 50 : 100);
  };
  const int64_t host_taken = demand.host_pool_bytes / slot_bytes;

  sizing.batch_stripes = CeilDiv(sizing.step_rows, geometry.block_tokens) + 1;
  const Retention& retention = setup_.policy.retention;
  const int64_t retained_stripes = retention.sink_stripes + retention.window_stripes;
  int64_t retained = std::min(own_stripes, retained_stripes);
  int64_t held = retained_stripes + sizing.batch_stripes;
  for (const int64_t tokens : demand.beside) {
    const int64_t length = CeilDiv(tokens, geometry.block_tokens);
    retained += std::min(length, retained_stripes);
    // Its tail, and one more stripe when its rows cross into the next.
    held += std::min(length, retained_stripes + 2);
  }

  for (const Partition& partition : setup_.partitions) {
    const auto take = [&](const char* name, int64_t slots) {
      needs.OnDevice(partition.index, name, slots * slot_bytes);
      needs.OnHost(on_gpu_ ? "text" : name, slots * kTableBytesPerSlot);
    };
    // A state is held too, for the moment that it takes to store it.
    const Traffic traffic = traffic_of(MostBlocksOf(setup_, partition, blocks), partition.lanes(),
                                       held, partition.is_last ? geometry.state_blocks() : 0);
    take("sink and window", traffic.reserved);
    TierSizing& tier = on_gpu_ ? sizing.gpus[partition.index].tier : sizing.host;
    if (on_gpu_) {
      const Plan::Gpu& gpu = plan.gpus[partition.index];
      tier.cache_blocks =
          CacheBlocks(limits.device, {gpu.memory_allowed_bytes, gpu.memory_bytes}, geometry, 75);
    } else {
      tier.cache_blocks = host_blocks();
    }
    tier.pool_blocks = traffic.PoolBlocks(
        tier.cache_blocks, on_gpu_ ? demand.UseOf(partition).pool_bytes / slot_bytes : host_taken);
    take("block cache", tier.pool_blocks - traffic.reserved);
    // What neither the sink nor the window holds is left for the cache, or else for the tier below.
    tier.spills = traffic.blocks - retained * partition.lanes() > tier.cache_blocks;
    sizing.spills = sizing.spills || tier.spills;
    sizing.squeezed =
        sizing.squeezed ||
        ((on_gpu_ ? limits.device : limits.host).unit == Capacity::Unit::kAuto && tier.spills &&
         tier.cache_blocks < demand.sequences() * setup_.policy.top_k * partition.lanes());
  }

  if (on_gpu_) {
    // Every block passes through the host. Its limits are set even if none is expected to, since a
    // failed allocation can make a GPU's cache smaller than planned.
    const auto take = [&](int64_t slots) {
      needs.OnHost("block cache", slots * (slot_bytes + kTableBytesPerSlot));
    };
    const int64_t batches = std::ssize(setup_.partitions);
    const Traffic traffic = traffic_of(blocks, geometry.lanes, batches * sizing.batch_stripes,
                                       batches * geometry.state_blocks());
    const bool passes = sizing.spills || setup_.persists();
    if (passes) take(traffic.reserved);
    TierSizing& tier = sizing.host;
    // Blocks that are only on their way to the disk or from it need little room here.
    tier.cache_blocks =
        passes && !sizing.spills ? std::min(host_blocks(), traffic.reserved) : host_blocks();
    tier.pool_blocks = traffic.PoolBlocks(tier.cache_blocks, host_taken);
    take(passes ? tier.pool_blocks - traffic.reserved : host_taken);
    tier.spills = sizing.spills && blocks > tier.cache_blocks;
  }
  plan.disk_bytes = sizing.host.spills ? spill_bytes : 0;
  sizing.crowded =
      !demand.beside.empty() && (sizing.squeezed || ((sizing.host.spills || demand.saves) &&
                                                     demand.sequences() > kMostSequencesOnDisk));
}

}  // namespace longhaul
