#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "longhaul/config.h"

namespace longhaul {

// Reads "auto", "1.5GiB", "80%", "40 blocks" or "0". Zero of any unit is 0 bytes. Any other number
// needs its unit: whoever writes 8 hardly means 8 bytes.
std::optional<Capacity> ParseCapacity(std::string_view text);

// Text that ParseCapacity reads back.
std::string FormatCapacity(const Capacity& capacity);

}  // namespace longhaul
