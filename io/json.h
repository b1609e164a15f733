// JSON from files that may be damaged. Every failure is Error(kBadInput) with the name, and the
// line and column where there is one. A byte order mark is skipped, and nesting is bounded, so the
// result can be copied, compared and printed without overflowing the stack. Python's NaN, Infinity
// and -Infinity are taken as numbers.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace longhaul {

// Objects keep the order of their keys, at a cost that is quadratic in the size of one object.
nlohmann::ordered_json ParseJson(std::string_view text, std::string_view name);

// For objects with thousands of keys, such as a vocabulary or a list of tensors.
nlohmann::json ParseUnorderedJson(std::string_view text, std::string_view name);

}  // namespace longhaul
