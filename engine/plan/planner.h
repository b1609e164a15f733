// The memory plan: what a request needs, whether it fits, and the limits that the caches then get.
//
// The planner sizes the weights, the KV and its index, which it can trade against each other. All
// else is declared by the code that allocates it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/common/memory_needs.h"
#include "engine/model/setup.h"
#include "engine/model/weight_layout.h"
#include "longhaul/plan.h"

namespace longhaul {

// The start of a sequence that is prefilled as document, and so drops the blocks of near lanes.
struct Prefilled {
  // Of the first stripes of such a sequence, as its fixed checkpoints leave them.
  int64_t Blocks(const Setup& setup, int64_t stripes) const;
  // With a checkpoint more, for a place where another text parts from it.
  int64_t MostBlocks(const Setup& setup, int64_t stripes) const;

  int64_t tokens = 0;
  bool every_head = false;
};

// What earlier plans have done with a GPU, and a later one can't undo.
struct GpuUse {
  int64_t streamed_layers = 0;
  int64_t pool_bytes = 0;
  int64_t index_bytes = 0;  // Of the pages that were made before the index left it.
};

struct Demand {
  GpuUse UseOf(const Partition& partition) const {
    return gpus.empty() ? GpuUse() : gpus[partition.index];
  }
  int64_t sequences() const { return 1 + std::ssize(beside); }
  int64_t longest_tokens() const;

  int64_t tokens = 0;           // Of a prompt.
  int64_t answer_tokens = 0;    // The most that may follow it.
  int64_t other_tokens = 0;     // Of every other sequence, at its longest. Shared ones count once.
  int64_t host_pool_bytes = 0;  // What that block cache has taken already, and can't give back.
  std::vector<GpuUse> gpus;     // By partition, or empty.
  std::vector<int64_t> beside;  // The most tokens of each other sequence that is running.
  bool self_drafts = false;     // Those have an index to draft with.
  bool saves = false;           // The prompt is to be kept on disk.
  int64_t text_bytes = 0;       // Of the prompt, if it is still to be tokenised or was just now.
  int64_t saved_bytes = 0;      // Of the KV of all those tokens, what is in the store already.
  Prefilled prefilled;
  int64_t expert_slots = kMaxExperts;  // The most of each layer's experts that can be held.
  int64_t other_blocks = 0;            // Of `other_tokens`.
  int64_t host_experts = 0;            // Of each layer, that main memory holds for a GPU already.
  bool index_on_host = false;
  int64_t grammars = 0;        // The running sequences that are held to one.
  bool sorted_tokens = false;  // Some grammar has needed them, and they are kept.
};

struct TierSizing {
  int64_t pool_blocks = 0;
  int64_t cache_blocks = 0;
  bool spills = false;
};

struct GpuSizing {
  TierSizing tier;
  int64_t addressed_stripes = 0;  // That its table has room for.
};

struct Sizing {
  Plan plan;  // Without its estimates of time.
  int64_t step_rows = 0;
  TierSizing host;
  std::vector<GpuSizing> gpus;
  int64_t batch_stripes = 0;  // That go from those to the host together.
  int64_t host_experts = 0;
  bool index_on_host = false;
  bool spills = false;             // From the cache that the kernels read.
  bool scratch_in_memory = false;  // The disk has a text, and no room for what follows it.
  bool self_drafts = false;  // It has an index, so that exact attention can draft by retrieval.
  bool squeezed = false;     // An automatic cache can't hold the blocks that one step selects.
  bool crowded = false;      // The sequences would be quicker if fewer ran together.
};

inline int64_t Percent(int64_t bytes, int64_t percent) { return bytes / 100 * percent; }

inline bool FitsMemory(const Plan& plan) { return plan.memory_bytes <= plan.memory_allowed_bytes; }
inline int64_t SpareBytes(const Plan::Gpu& gpu) {
  return gpu.memory_allowed_bytes - gpu.memory_bytes;
}
inline const Plan::Gpu& FullestGpu(const Plan& plan) {
  return *std::ranges::min_element(plan.gpus, {}, SpareBytes);
}
inline bool FitsDevice(const Plan& plan) {
  return plan.gpus.empty() || SpareBytes(FullestGpu(plan)) >= 0;
}

struct MemoryOwner {
  std::function<void(const Setup&, const Workload&, MemoryNeeds&)> declare;
  std::string off_switch;  // The settings that do without it, if there are any.
};

class Planner {
 public:
  // Measures the process and the memory that is free, so the tokenizer is loaded before it is made.
  Planner(const Setup& setup, WeightSizes weights, const StoreFolder& store);

  void set_weights(WeightSizes weights) { weights_ = std::move(weights); }
  const WeightSizes& weights() const { return weights_; }

  // From now on, every plan has room for it.
  void Add(MemoryOwner owner) { owners_.push_back(std::move(owner)); }

  // What can still be written to the cache folder.
  int64_t FreeDiskBytes() const;

  // Throws kDoesNotFit, itemised, with a setting that would fit. Unless `step_rows` is given, takes
  // the widest step that fits. If none does, it moves the index off a GPU, then holds fewer
  // experts, and then streams more layers.
  Sizing Fit(const Demand& demand, std::optional<int64_t> step_rows = std::nullopt) const;
  // Gives nothing in place of a refusal, of a crowded plan, or of moving weights.
  std::optional<Sizing> TryFit(const Demand& demand, std::optional<int64_t> step_rows) const;

 private:
  // A step that is narrower than the back end wants reads the weights more often.
  static constexpr int64_t kNarrowRows = 64;
  static constexpr int64_t kNarrowestRows = 8;

  struct Limits {
    Capacity device;
    Capacity host;
    int64_t disk_bytes = 0;
    int64_t free_disk_bytes = 0;
    const MemoryOwner* without = nullptr;
    const WeightSizes* weights = nullptr;  // If not the model's.
  };

  // As `other` measured the machine, for other settings.
  Planner(const Planner& other, const Setup& setup);

  Limits LimitsNow() const;
  // As many as the demand allows, or as few as the settings do.
  int64_t MostExperts(const Demand& demand) const;
  int64_t LeastExperts(const Demand& demand) const;
  int64_t DiskBytes(const Capacity& disk) const;
  std::optional<Sizing> FitWithin(Demand demand, const Limits& limits,
                                  std::optional<int64_t> step_rows) const;
  std::optional<Sizing> FitWithFewerExperts(Demand demand, const Limits& limits,
                                            std::optional<int64_t> step_rows) const;
  std::optional<Sizing> FitAsPlaced(const Demand& demand, const Limits& limits,
                                    std::optional<int64_t> step_rows) const;
  Sizing Size(const Demand& demand, const Limits& limits, int64_t step_rows) const;
  // One more layer of the fullest GPU that has any left. False if none has.
  bool StreamMore(Demand& demand, const Limits& limits, int64_t step_rows) const;
  void SizeWeights(const Demand& demand, const WeightSizes& weights, Plan& plan) const;
  void SizeAddresses(const Demand& demand, int64_t stripes, Sizing& sizing) const;
  bool IsWorthMoving(const Demand& demand) const;  // The index, off a GPU.
  int64_t IndexPageBytes(int64_t lanes, int64_t copy_lanes) const;
  int64_t IndexPageBytes() const;
  // Of a run of so many stripes, but for its KV.
  int64_t LedgerAndIndexBytes(int64_t stripes, bool indexed) const;
  void SizeIndex(const Demand& demand, int64_t stripes, int64_t longest_stripes,
                 MemoryNeeds& needs) const;
  void SizeHostExperts(const Demand& demand, const WeightSizes& weights, Sizing& sizing) const;

  // In cache_sizes.cc.
  void SizeCaches(const Demand& demand, const Limits& limits, int64_t own_stripes, int64_t stripes,
                  Sizing& sizing) const;

  // In refusal.cc.
  [[noreturn]] void Refuse(const Demand& demand, const Limits& limits,
                           std::optional<int64_t> step_rows) const;
  bool FitsWith(std::string_view key, std::string_view value, const Demand& demand,
                const Limits& limits, std::optional<int64_t> step_rows) const;
  std::optional<std::string> Remedy(const Demand& demand, const Limits& limits,
                                    std::optional<int64_t> step_rows) const;

  const Setup& setup_;
  const StoreFolder& store_;
  WeightSizes weights_;
  int64_t program_bytes_;
  int64_t allowed_bytes_;
  std::vector<int64_t> gpu_allowed_bytes_;
  std::vector<MemoryOwner> owners_;
  bool on_gpu_;
};

}  // namespace longhaul
