#pragma once

#include <cstdint>
#include <string_view>

#include "engine/common/byte_range.h"

namespace longhaul {

inline bool IsSpace(char c) { return c == ' ' || c == '\n' || c == '\t'; }

// Valid UTF-8 less the blank space around it. Chat templates may trim a message, by Python's idea
// of blank, and this much survives them all.
ByteRange Trimmed(std::string_view text);

// Whether a sentence or a paragraph ends just before byte `at`, as one does at the text's end.
bool IsSentenceEnd(std::string_view text, int64_t at);
// Whether a line's last mark ends a sentence.
bool EndsSentence(std::string_view line);

// The best place to cut valid UTF-8 within `reach` bytes of `at`, going forward (1) or back (-1):
// the nearest end of a sentence, or else of a line, a word or a character.
int64_t Snap(std::string_view text, int64_t at, int64_t direction, int64_t reach);

}  // namespace longhaul
