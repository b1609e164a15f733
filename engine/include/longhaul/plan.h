#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace longhaul {

// What a text of some length needs. The engine sizes its buffers from the same figures.
struct Plan {
  struct Item {
    std::string name;
    int64_t bytes = 0;
  };

  std::string device;  // Such as "cpu (avx2, 8 threads)".
  int64_t tokens = 0;  // The text's.
  std::vector<Item> memory;
  int64_t memory_bytes = 0;  // The sum of `memory`: the process's peak.
  int64_t memory_allowed_bytes = 0;
  // The same for a GPU's own memory, summed if there are several. Empty on the CPU.
  std::vector<Item> device_memory;
  int64_t device_memory_bytes = 0;
  int64_t device_memory_allowed_bytes = 0;
  // The layers whose weights don't fit the GPU, and cross the bus in every step.
  int64_t streamed_layers = 0;
  int64_t kv_bytes = 0;    // Of the text and one answer, wherever they live.
  int64_t disk_bytes = 0;  // What is saved, and what spills.
  int64_t disk_allowed_bytes = 0;
  // Estimates, from a moment's timing of this machine's kernels.
  double read_s = 0;
  double decode_tokens_per_s = 0;
  // Those of the text that an earlier read has saved. `read_s` is for the rest.
  int64_t saved_tokens = 0;

  // The same figures with attention.exact_tokens set lower, so that the text is retrieved from.
  struct Retrieving {
    int64_t exact_tokens = 0;
    int64_t kv_bytes = 0;
    double read_s = 0;
    double decode_tokens_per_s = 0;
  };
  std::optional<Retrieving> retrieving;  // Only for a long text that is exact by default.

  // Of each layer of a mixture of experts. The others are read from the model's files when needed.
  int64_t experts = 0;
  int64_t experts_in_memory = 0;

  struct Gpu {
    std::string name;  // Such as "cuda:1".
    int64_t layers = 0;
    int64_t streamed_layers = 0;
    std::vector<Item> memory;
    int64_t memory_bytes = 0;
    int64_t memory_allowed_bytes = 0;
  };
  std::vector<Gpu> gpus;  // In the order of their layers. Empty on the CPU.
};

}  // namespace longhaul
