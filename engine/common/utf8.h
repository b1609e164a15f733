#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace longhaul {

// The length of the longest prefix that is whole, valid UTF-8.
size_t ValidUtf8Bytes(std::string_view text);

inline bool IsUtf8(std::string_view text) { return ValidUtf8Bytes(text) == text.size(); }

// Throws Error (kBadInput) with the offset of the first bad byte. `what` is "the question", say.
void RequireUtf8(std::string_view text, std::string_view what);

// Moves `bytes` to the result, with one U+FFFD for each maximal ill-formed part, as the Unicode
// Standard recommends. Unless `at_end`, a last character that more bytes could finish stays behind.
std::string TakeUtf8(std::string& bytes, bool at_end);

// Makes each CRLF and each CR an LF.
void UnifyLineEnds(std::string& text);

void AppendUtf8(char32_t code_point, std::string& text);

// Whether a code point has the White_Space property.
bool IsWhiteSpace(char32_t code_point);

// What Python's strip() removes, and so a chat template's trim.
inline bool IsPythonSpace(char32_t code_point) {
  if (code_point >= 0x80) return IsWhiteSpace(code_point);
  return (code_point >= '\t' && code_point <= '\r') || (code_point >= 0x1C && code_point <= ' ');
}

// Letters, marks, digits, connectors such as '_', and the two joiners.
bool IsWordChar(char32_t code_point);

// The rest are for text that is known to be valid.

inline bool IsContinuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

inline size_t CharBytes(char lead) {
  const auto byte = static_cast<uint8_t>(lead);
  return byte < 0x80 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

int64_t CountCharacters(std::string_view text);

char32_t CharAt(std::string_view text, size_t at);

// The start of the character that ends at `at`, which is above 0.
inline size_t PreviousChar(std::string_view text, size_t at) {
  do --at;
  while (IsContinuation(text[at]));
  return at;
}

}  // namespace longhaul
