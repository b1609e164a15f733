#include "engine/common/utf8.h"

#include <fmt/format.h>
#include <utf8proc.h>
#include <algorithm>

#include <array>
#include <cstring>

#include "longhaul/error.h"

namespace longhaul {
namespace {

// How many bytes at the start of `text` belong to its first character or could begin one.
struct Prefix {
  size_t bytes;
  bool whole;
};

// Table 3-7 of the Unicode Standard. utf8proc can't tell an unfinished character from a wrong one.
Prefix FirstChar(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {1, true};
  if (lead < 0xC2 || lead > 0xF4) return {0, false};
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  const size_t wanted = CharBytes(text[0]);
  size_t bytes = 1;
  for (; bytes < wanted && bytes < text.size(); ++bytes) {
    const auto byte = static_cast<uint8_t>(text[bytes]);
    if (byte < low || byte > high) break;
    low = 0x80;
    high = 0xBF;
  }
  return {bytes, bytes == wanted};
}

}  // namespace

size_t ValidUtf8Bytes(std::string_view text) {
  size_t at = 0;
  while (at < text.size()) {
    if (uint64_t eight = 0; text.size() - at >= sizeof eight) {
      std::memcpy(&eight, text.data() + at, sizeof eight);
      if ((eight & 0x8080808080808080) == 0) {
        at += sizeof eight;
        continue;
      }
    }
    const Prefix prefix = FirstChar(text.substr(at));
    if (!prefix.whole) break;
    at += prefix.bytes;
  }
  return at;
}

void RequireUtf8(std::string_view text, std::string_view what) {
  const size_t valid = ValidUtf8Bytes(text);
  if (valid == text.size()) return;
  throw Error(ErrorCode::kBadInput,
              fmt::format("{} is not valid UTF-8: byte 0x{:02X} at offset {}; convert it to UTF-8",
                          what, static_cast<uint8_t>(text[valid]), valid));
}

std::string TakeUtf8(std::string& bytes, bool at_end) {
  std::string text;
  std::string_view rest = bytes;
  while (true) {
    const size_t valid = ValidUtf8Bytes(rest);
    text += rest.substr(0, valid);
    rest.remove_prefix(valid);
    if (rest.empty()) break;
    const size_t begun = FirstChar(rest).bytes;
    if (begun == rest.size() && !at_end) break;
    text += "\uFFFD";
    rest.remove_prefix(begun == 0 ? 1 : begun);
  }
  bytes.erase(0, bytes.size() - rest.size());
  return text;
}

void UnifyLineEnds(std::string& text) {
  size_t kept = text.find('\r');
  if (kept == std::string::npos) return;
  for (size_t at = kept; at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] == '\n') continue;
    text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
}

void AppendUtf8(char32_t code_point, std::string& text) {
  std::array<uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<int32_t>(code_point), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), size);
}

bool IsWhiteSpace(char32_t code_point) {
  if ((code_point >= '\t' && code_point <= '\r') || code_point == 0x85) return true;
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code_point));
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

bool IsWordChar(char32_t code_point) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code_point));
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || code_point == 0x200C || code_point == 0x200D;
}

int64_t CountCharacters(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, IsContinuation);
}

char32_t CharAt(std::string_view text, size_t at) {
  int32_t code_point = 0;
  utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data() + at),
                   static_cast<utf8proc_ssize_t>(text.size() - at), &code_point);
  return code_point;
}

}  // namespace longhaul
