#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/common/byte_range.h"
#include "engine/prompt/template/budget.h"

namespace longhaul::jinja {

// A template's string: UTF-8 bytes, each of which either is literal (it came from a message's
// content) or is the template's own.
//
// A Text is a window on a shared buffer, so copies and substrings take constant time. Bytes in a
// buffer never change or move. Append writes in place when the window ends where the buffer does,
// which no other window can see, so a chain of concatenations takes linear time. Only buffers that
// Append made are written to, so the constants of a parsed template can be shared between threads.
class Text {
 public:
  Text() = default;
  explicit Text(std::string own_bytes);

  // All literal, and not copied: `content` must outlive the result and its substrings.
  static Text Content(std::string_view content);

  std::string_view view() const { return view_; }
  int64_t size() const { return static_cast<int64_t>(view_.size()); }
  bool empty() const { return view_.empty(); }

  // Offsets are in bytes.
  Text Sub(int64_t begin, int64_t end) const;

  // Sorted, not empty and not adjacent.
  std::vector<ByteRange> LiteralRanges() const;

  void Append(const Text& tail, Budget& budget);
  void Append(std::string_view bytes, Budget& budget, bool literal = false);

  // Doesn't copy if this is the only window on its buffer, and covers it.
  std::string Release() &&;

 private:
  struct Buffer;

  int64_t offset() const;
  void MakeRoom(int64_t bytes, Budget& budget);
  void Write(std::string_view bytes, const std::vector<ByteRange>& literal, Budget& budget);

  std::shared_ptr<Buffer> buffer_;
  std::string_view view_;
};

}  // namespace longhaul::jinja
