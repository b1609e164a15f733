// What the lines of a program define. It goes by the looks that most languages share, and parses
// none of them.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "engine/search/lines.h"

namespace longhaul {

// The runs of ASCII letters, digits and underscores.
std::vector<std::string_view> IdentifiersOf(std::string_view text);

struct Definition {
  std::string_view name;  // Empty if the line defines nothing.
  bool has_body = false;  // A function or a type, and no constant.
};

Definition DefinitionOn(const Line& line);

// Whether it belongs to the line below, as a comment or a decorator does.
bool IsPreamble(const Line& line);

// By its name, or else by its lines.
bool IsCode(std::string_view path, std::span<const Line> lines);

}  // namespace longhaul
