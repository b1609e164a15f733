#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/common/byte_range.h"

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
  void MapBack(std::span<uint32_t> offsets) const;

 private:
  struct Edit {
    ByteRange before;
    ByteRange after;
  };
  // Those of one sweep, in order. A text may have one for every byte, so each is packed into a byte
  // or four, and every few are also kept whole, to start from.
  class Edits {
   public:
    void Add(const Edit& edit);
    bool empty() const { return marks_.empty(); }
    void MapBack(std::span<uint32_t> offsets) const;

   private:
    static constexpr uint8_t kResized = 255;

    struct Mark {
      Edit edit;
      size_t next = 0;  // The place in steps_ of the edit after it.
    };

    std::vector<Mark> marks_;
    // For each, the bytes since the last edit. If its own sizes before and after differ from that
    // one's, kResized and those two follow.
    std::deque<uint8_t> steps_;
    Edit last_;
  };
  class Pass;

  std::string_view original_;
  std::string edited_;
  std::vector<Edits> passes_;  // None is empty.
};

}  // namespace longhaul
