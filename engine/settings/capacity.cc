#include "engine/settings/capacity.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>

namespace longhaul {
namespace {

using Unit = Capacity::Unit;

struct Suffix {
  std::string_view name;
  Unit unit;
  int64_t factor;
};

constexpr std::array<Suffix, 12> kSuffixes = {{
    {"TiB", Unit::kBytes, int64_t{1} << 40},
    {"GiB", Unit::kBytes, 1 << 30},
    {"MiB", Unit::kBytes, 1 << 20},
    {"KiB", Unit::kBytes, 1 << 10},
    {"TB", Unit::kBytes, 1'000'000'000'000},
    {"GB", Unit::kBytes, 1'000'000'000},
    {"MB", Unit::kBytes, 1'000'000},
    {"KB", Unit::kBytes, 1'000},
    {"B", Unit::kBytes, 1},
    {"%", Unit::kPercent, 1},
    {" blocks", Unit::kBlocks, 1},
    {" block", Unit::kBlocks, 1},
}};

std::string_view Trim(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

bool SameLetters(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [&](char x, char y) { return lower(x) == lower(y); });
}

}  // namespace

std::optional<Capacity> ParseCapacity(std::string_view text) {
  text = Trim(text);
  if (text == "auto") return Capacity{};

  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  double number = 0;
  const std::from_chars_result read = std::from_chars(text.data(), text.data() + digits, number);
  if (read.ec != std::errc() || read.ptr != text.data() + digits) return std::nullopt;

  const std::string_view name = Trim(text.substr(digits));
  const Capacity none{Unit::kBytes, 0};
  if (name.empty() && number == 0) return none;
  for (const Suffix& suffix : kSuffixes) {
    if (!SameLetters(name, Trim(suffix.name))) continue;
    if (number == 0) return none;
    const double amount = number * static_cast<double>(suffix.factor);
    if (amount < 1 || amount > 0x1p62) return std::nullopt;
    if (suffix.factor == 1 && amount != std::floor(amount)) return std::nullopt;
    return Capacity{suffix.unit, std::llround(amount)};
  }
  return std::nullopt;
}

std::string FormatCapacity(const Capacity& capacity) {
  if (capacity.unit == Unit::kAuto) return "auto";
  if (capacity.amount == 0) return "0";
  for (const Suffix& suffix : kSuffixes) {
    if (suffix.unit == capacity.unit && capacity.amount % suffix.factor == 0) {
      return fmt::format("{}{}", capacity.amount / suffix.factor, suffix.name);
    }
  }
  return std::to_string(capacity.amount);
}

}  // namespace longhaul
