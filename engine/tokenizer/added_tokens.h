#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/common/byte_range.h"

namespace longhaul {

// A token that is matched whole, before the text is split into words.
struct AddedToken {
  std::string content;  // Not empty.
  int32_t id = 0;
  bool control = false;
  bool single_word = false;  // Doesn't match next to a word character.
  bool strip_left = false;   // Takes in the white space on that side.
  bool strip_right = false;
};

class AddedTokens {
 public:
  struct Match {
    int32_t id;
    ByteRange range;  // With the white space that the token takes in.
  };
  // Whether a control token may match at a range.
  using ControlFilter = std::function<bool(ByteRange)>;

  AddedTokens() = default;
  explicit AddedTokens(std::vector<AddedToken> tokens);

  // The leftmost match at or after byte `from`, and the longest there.
  std::optional<Match> Find(std::string_view text, int64_t from, const ControlFilter& allow) const;

 private:
  const AddedToken* LongestAt(std::string_view text, int64_t at, const ControlFilter& allow) const;

  std::vector<AddedToken> tokens_;  // Sorted by content, so those with one prefix are a range.
  std::array<bool, 256> is_first_byte_{};
};

}  // namespace longhaul
