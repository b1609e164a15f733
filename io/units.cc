#include "io/units.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

namespace longhaul {

std::string FormatBytes(int64_t bytes) {
  if (bytes > -1024 && bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  // Both thresholds are where rounding would print "1024" and "100.0".
  for (; std::abs(value) >= 1023.5; ++unit) value /= 1024;
  return fmt::format("{:.{}f} {}", value, std::abs(value) < 99.95 ? 1 : 0, kUnits[unit]);
}

}  // namespace longhaul
