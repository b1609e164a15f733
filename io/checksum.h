#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace longhaul {

// XXH3, 64 bits: the same on every machine, so it can be stored. It finds damage, not forgery.
uint64_t Checksum(std::span<const std::byte> bytes, uint64_t seed = 0);

inline uint64_t TextChecksum(std::string_view text) {
  return Checksum(std::as_bytes(std::span(text)));
}

}  // namespace longhaul
