// How the owners of memory tell the planner what they will allocate.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "longhaul/plan.h"

namespace longhaul {

// All that will be in the engine at once, at its largest.
struct Workload {
  int64_t step_rows = 0;
  int64_t sequences = 0;       // That run together.
  int64_t longest_tokens = 0;  // Of those.
  int64_t longest_stripes = 0;
  int64_t stripes = 0;        // Of every sequence, running or not. Shared ones count once.
  int64_t prompt_tokens = 0;  // Of the newest.
  int64_t text_bytes = 0;     // Of that, if it is still to be tokenised or was just now.
  int64_t calibration_tokens = 0;
  bool self_drafts = false;
  int64_t grammars = 0;  // The sequences that are held to one.
  bool sorted_tokens = false;

  // A sequence that drafts for itself has a second picker, and a second set of choices.
  int64_t voices() const { return sequences * (self_drafts ? 2 : 1); }
};

// Adds to a plan's items. Those of one name add up.
class MemoryNeeds {
 public:
  explicit MemoryNeeds(Plan& plan) : plan_(plan) {}

  void OnHost(std::string_view name, int64_t bytes) {
    Add(plan_.memory, plan_.memory_bytes, name, bytes);
  }
  // Where a partition's kernels run, which on the CPU is the host.
  void OnDevice(size_t partition, std::string_view name, int64_t bytes) {
    if (plan_.gpus.empty()) return OnHost(name, bytes);
    Add(plan_.gpus[partition].memory, plan_.gpus[partition].memory_bytes, name, bytes);
    Add(plan_.device_memory, plan_.device_memory_bytes, name, bytes);
  }
  // For the last partition.
  void OnDevice(std::string_view name, int64_t bytes) {
    OnDevice(plan_.gpus.size() - 1, name, bytes);
  }

 private:
  static void Add(std::vector<Plan::Item>& items, int64_t& total, std::string_view name,
                  int64_t bytes) {
    total += bytes;
    const auto same = std::ranges::find(items, name, &Plan::Item::name);
    if (same == items.end()) return items.push_back({std::string(name), bytes});
    same->bytes += bytes;
  }

  Plan& plan_;
};

}  // namespace longhaul
