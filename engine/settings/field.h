// The kinds of setting. A field points at one member of a Config, which must outlive it, and knows
// the member's type and range.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/settings/value.h"
#include "longhaul/config.h"

namespace longhaul {

// Counts stay this far below 2^63 so that sums and products of them cannot overflow.
inline constexpr int64_t kMaxCount = int64_t{1} << 40;

struct Field {
  // What is valid, as it reads after "must be".
  std::string accepts;
  // Stores a value, in range or not. Returns false, and stores nothing, if the type is wrong.
  std::function<bool(const SettingValue&)> store;
  // Whether the member is in range.
  std::function<bool()> valid;
  // The member as TOML.
  std::function<std::string()> show;
};

enum class Ends { kBoth, kLowOnly, kHighOnly };  // Those that a range includes.

Field FlagField(bool& member);
Field CountField(int64_t& member, int64_t low, int64_t high = kMaxCount);
Field CountChoiceField(int64_t& member, const std::vector<int64_t>& choices);
Field ExactTokensField(int64_t& member);
Field SeedField(uint64_t& member);
Field RealField(double& member, double low, double high, Ends ends = Ends::kBoth);
Field ChoiceField(std::string& member, const std::vector<std::string_view>& choices);
Field TextField(std::string& member);
Field DeviceField(std::string& member);
// `field`, or "auto", which stores SamplingSettings::kAuto or kAutoCount.
Field OrAuto(double& member, Field field);
Field OrAuto(int64_t& member, Field field);
// These expand a leading "~".
Field ModelPathField(std::string& member);
Field SearchModelField(std::string& member);
Field FolderField(std::filesystem::path& member);
Field CapacityField(Capacity& member, bool zero_allowed);
// Both take a lone string as a list of one.
Field TextListField(std::vector<std::string>& member);
Field ModelListField(std::vector<std::string>& member);  // Expands a leading "~".

// A value as TOML, shortened and escaped for a message.
std::string ShowValue(const SettingValue& value);

}  // namespace longhaul
