#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/text/byte_range.h"

namespace longhaul {

// A UTF-8 text under normalisation, which remembers where each of its bytes came from. The original
// is copied only once something changes, and must outlive this.
class EditedText {
 public:
  explicit EditedText(std::string_view original) : original_(original) {}

  std::string_view text() const { return passes_.empty() ? original_ : edited_; }

  // An empty text stays empty.
  void Prepend(std::string_view prefix);
  // `from` is not empty.
  void ReplaceAll(std::string_view from, std::string_view to);
  void ComposeNfc();

  // Turns sorted offsets in text() into offsets in the original. One inside a replacement goes to
  // the start of what was replaced.
  void MapBack(std::span<int64_t> offsets) const;

 private:
  struct Edit {
    ByteRange before;
    ByteRange after;
  };
  class Pass;

  std::string_view original_;
  std::string edited_;
  std::vector<std::vector<Edit>> passes_;  // Each is sorted and not empty.
};

}  // namespace longhaul
