#pragma once

#include <map>
#include <string_view>

#include "engine/prompt/template/builtins.h"
#include "engine/prompt/template/syntax.h"

namespace longhaul::jinja {

using Variables = std::map<std::string_view, Value>;

// Runs a template and returns its output. Throws Fault, always with a line.
Text Evaluate(const Body& body, Variables variables, Runtime& runtime);

}  // namespace longhaul::jinja
