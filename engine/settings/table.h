// The one declaration of every setting. TOML files, Config::Set and Config::Validate work from it,
// and docs/settings.md is tested against it.
#pragma once

#include <string_view>
#include <vector>

#include "engine/settings/field.h"
#include "longhaul/config.h"

namespace longhaul {

struct Setting {
  std::string_view key;
  Field field;
  std::string_view help;
};

// The fields point into `config`.
std::vector<Setting> SettingsOf(Config& config);

}  // namespace longhaul
