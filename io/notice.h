#pragma once

#include <functional>
#include <string>

namespace longhaul {

// Tells the user of something that isn't an error, such as a fallback. May be empty.
using NoticeFn = std::function<void(const std::string&)>;

inline void Notify(const NoticeFn& notice, const std::string& text) {
  if (notice) notice(text);
}

}  // namespace longhaul
