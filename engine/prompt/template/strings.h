// Python's string operations. Each byte of a result is literal if the byte it came from was.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "engine/prompt/template/characters.h"
#include "engine/prompt/template/value.h"

namespace longhaul::jinja {

enum class Side { kLeft, kRight, kBoth };
enum class Case { kLower, kUpper, kCapitalized, kTitle, kTitleAfterSpace };

// A byte offset, or -1. `side` says which occurrence.
int64_t Find(std::string_view text, std::string_view part, Side side, Budget& budget);

// `characters` is a string, or none for whitespace. So is `separator`. A negative limit is none.
Text Strip(const Text& text, const Value& characters, Side side, Budget& budget);
List Split(const Text& text, const Value& separator, int64_t limit, Side from, Budget& budget);
List SplitLines(const Text& text, bool keep_ends, Budget& budget);
Text Replace(const Text& text, const Text& from, const Text& to, int64_t limit, Budget& budget);
Text ChangeCase(const Text& text, Case to, Budget& budget);

// `spell` appends what stands for a character, given its code and its bytes, to its last argument.
Text MapCharacters(const Text& text, Budget& budget,
                   const std::function<void(int32_t, std::string_view, std::string&)>& spell);

}  // namespace longhaul::jinja
