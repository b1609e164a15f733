#pragma once

#include <functional>
#include <string>

namespace longhaul {

// Tells the user of something that isn't an error, such as a fallback. May be empty.
using NoticeFn = std::function<void(const std::string&)>;

}  // namespace longhaul
