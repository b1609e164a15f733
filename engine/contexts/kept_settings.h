// A named context keeps the settings that shaped its KV, so that opening it reads nothing again.
#pragma once

#include <map>
#include <string>

#include "longhaul/config.h"

namespace longhaul {

// By key, as TOML. The device and the instruction set belong to the machine, and are left out.
std::map<std::string, std::string> ShapingSettings(const Config& config);

}  // namespace longhaul
