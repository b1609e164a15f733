#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace longhaul {

// A value as it was written, before a setting has judged it. std::monostate stands for the TOML
// types that no setting takes.
using SettingValue =
    std::variant<std::monostate, bool, int64_t, double, std::string, std::vector<std::string>>;

}  // namespace longhaul
