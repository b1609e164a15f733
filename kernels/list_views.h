// Attention's work by stripe, where views.h has it by address. One list serves many KV heads and
// layers, and a GPU finds each block itself, in a table of addresses that it keeps.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/views.h"

namespace longhaul {

// On the device: the address of each lane's block of one stripe.
using StripeAddresses = const std::byte* const*;

// The stripes [first, end).
struct StripeRun {
  int32_t first = 0;
  int32_t end = 0;
  int64_t shift = 0;  // As BlockRef has it.
  // If set, the run is one stripe of a branch of drafts, whose lanes lie here one after another.
  const std::byte* spare = nullptr;
};

// An AttentionTask for any KV head.
struct ListTask {
  bool chooses() const { return choices > 0; }

  int64_t position = 0;
  int32_t set = 0;
  int32_t first_row = 0;
  int32_t rows = 0;
  int32_t sequence = 0;  // Its place in the step.
  // The task's blocks. If it chooses, these are the stripes to pass over instead.
  int32_t first_run = 0;
  int32_t runs = 0;
  // It takes [first_choice, end_choice) of the `choices` that its first row has for the KV head.
  // They are all seen side by side, from the stripe `seen_at` on.
  int32_t choices = 0;
  int32_t first_choice = 0;
  int32_t end_choice = 0;
  int32_t seen_at = 0;
};

struct TaskList {
  std::span<const StripeRun> RunsOf(const ListTask& task) const {
    return runs.subspan(task.first_run, task.runs);
  }

  int64_t serial = 0;  // Lists with the same one have the same tasks and runs.
  std::span<const ListTask> tasks;
  std::span<const StripeRun> runs;
};

// All of a layer's attention, from the queries to the merged results.
struct ListPass {
  AttentionPass pass;  // Without tasks.
  Attended attended;
  int64_t rows = 0;
  std::array<TaskList, 2> lists;
  std::span<const uint8_t> list_of_head;

  int64_t step_serial = 0;  // Passes with the same one have the same sequences.
  std::span<const std::span<const StripeAddresses>> sequences;  // Each by stripe.
  int64_t first_lane = 0;                                       // Among those that the device has.
  int64_t heads_per_lane = 1;

  const Choice* choices = nullptr;  // [row][row_choices], each row as a Selection has them.
  int64_t row_choices = 0;
  int64_t first_candidate = 0;  // The stripe that is block 0 of the index.
};

}  // namespace longhaul
