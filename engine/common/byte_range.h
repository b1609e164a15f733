#pragma once

#include <cstdint>
#include <string_view>

namespace longhaul {

// The bytes [begin, end) of a UTF-8 text.
struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;

  bool operator==(const ByteRange&) const = default;
};

inline std::string_view Slice(std::string_view text, ByteRange range) {
  return text.substr(range.begin, range.end - range.begin);
}

}  // namespace longhaul
