// Which encoding some bytes are in, and their conversion to UTF-8. Both are ICU's.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace longhaul {

// "UTF-16LE" and the like, if the bytes start with a byte order mark of UTF-16 or UTF-32.
std::optional<std::string> MarkedEncoding(std::string_view bytes);

// The encoding that ICU finds clearly likelier than Windows-1252, if there is one. Its verdict
// on a few characters is worth nothing, however sure it is.
std::optional<std::string> DetectEncoding(std::string_view bytes);

struct Converted {
  std::string text;
  std::optional<size_t> bad_byte;  // Where it stopped, at bytes that the encoding doesn't have.
};

Converted ToUtf8(std::string_view bytes, const std::string& encoding);

// Reads Windows-1252, with U+FFFD for the five bytes that it leaves undefined. With `keep_utf8`,
// only the bytes that aren't UTF-8 are read so.
std::string FromWindows1252(std::string_view bytes, bool keep_utf8);

}  // namespace longhaul
