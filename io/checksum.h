#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace longhaul {

// XXH3, 64 bits: the same on every machine, so it can be stored. It finds damage, not forgery.
uint64_t Checksum(std::span<const std::byte> bytes, uint64_t seed = 0);

}  // namespace longhaul
