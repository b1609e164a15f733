// Values as text, spelt as Python spells them. An escape is literal if its character was.
#pragma once

#include <optional>
#include <vector>

#include "engine/prompt/template/arguments.h"
#include "engine/prompt/template/value.h"

namespace longhaul::jinja {

// str(value)
Text ToText(const Value& value, Budget& budget);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
};

// json.dumps(value)
Text ToJson(const Value& value, const JsonStyle& style, Budget& budget);

// pattern % values, with %s, %r, %d and %%.
Text FormatPercent(const Text& pattern, const std::vector<Value>& values, Budget& budget);

// pattern.format(...), with {}, {0} and {name}.
Text FormatBraces(const Text& pattern, Arguments& arguments, Budget& budget);

}  // namespace longhaul::jinja
