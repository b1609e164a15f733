// Python's operators, by their spelling. Integers have 64 bits, and an overflow fails.
#pragma once

#include <string_view>

#include "engine/prompt/template/value.h"

namespace longhaul::jinja {

// + - * / // % ** ~
Value Calculate(std::string_view op, const Value& a, const Value& b, Budget& budget);

// + -
Value ApplySign(std::string_view op, const Value& value);

// == != < <= > >= "in" "not in"
bool Compare(std::string_view op, const Value& a, const Value& b, Budget& budget);

}  // namespace longhaul::jinja
