// TOML as flat entries, so that one file alone includes the parser.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/settings/value.h"

namespace longhaul {

struct TomlEntry {
  std::string key;  // "section.name", or a name outside any section.
  SettingValue value;
  int64_t line = 0;
  bool is_empty_section = false;
};

// The entries in line order. A syntax error throws Error with `path` and the line.
std::vector<TomlEntry> ReadToml(std::string_view text, const std::string& path);

// What `text` would be after an equals sign, if it is TOML.
std::optional<SettingValue> ReadTomlValue(std::string_view text);

}  // namespace longhaul
