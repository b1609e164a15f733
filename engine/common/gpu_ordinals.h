#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>
#include <vector>

namespace longhaul {

// The GPUs that a model.device means. Nothing for "cpu", for a list that has one twice, or for any
// other text.
inline std::optional<std::vector<int>> GpuOrdinalsOf(std::string_view device) {
  if (device == "auto" || device == "cuda") return std::vector{0};
  if (!device.starts_with("cuda:")) return std::nullopt;
  std::vector<int> ordinals;
  const char* const end = device.data() + device.size();
  for (const char* separator = &device[device.find(':')];;) {
    int ordinal = -1;
    separator = std::from_chars(separator + 1, end, ordinal).ptr;
    if (ordinal < 0 || std::ranges::count(ordinals, ordinal) > 0) return std::nullopt;
    ordinals.push_back(ordinal);
    if (separator == end) return ordinals;
    if (*separator != ',') return std::nullopt;
  }
}

}  // namespace longhaul
