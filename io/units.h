#pragma once

#include <cstdint>
#include <string>

namespace longhaul {

// For people: "512 B", "1.5 KiB", "312 MiB", "14.6 GiB". One decimal below 100, none from there.
std::string FormatBytes(int64_t bytes);

}  // namespace longhaul
