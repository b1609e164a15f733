// UTF-8 as Python's `str` sees it. A byte that is not valid UTF-8 counts as one character.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace longhaul::jinja {

struct Character {
  int32_t code;  // U+FFFD for an invalid byte.
  int64_t bytes;
};

// `text` must not be empty.
Character FirstCharacter(std::string_view text);
Character LastCharacter(std::string_view text);

int64_t CountCharacters(std::string_view text);

// The byte offset that lies `count` characters into the text, or its size.
int64_t SkipCharacters(std::string_view text, int64_t count);

std::string EncodeCharacter(int32_t code);

bool IsSpace(int32_t code);
bool IsPrintable(int32_t code);

// Lengths in bytes.
int64_t LeadingSpace(std::string_view text);
int64_t TrailingSpace(std::string_view text);

}  // namespace longhaul::jinja
