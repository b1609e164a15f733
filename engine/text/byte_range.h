#pragma once

#include <cstdint>

namespace longhaul {

// The bytes [begin, end) of a UTF-8 text.
struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;

  bool operator==(const ByteRange&) const = default;
};

}  // namespace longhaul
