#pragma once

#include <string_view>

#include "engine/prompt/template/syntax.h"

namespace longhaul::jinja {

// Throws Fault. Filters, tests and methods are looked up only when they run, so one that is not
// supported doesn't matter in a branch that is never taken.
Body Parse(std::string_view source);

}  // namespace longhaul::jinja
