#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace longhaul {

// The words of a server or a file, made fit for a terminal.
inline std::string Printable(std::string_view words) {
  std::string text(words.substr(0, 300));
  std::replace_if(
      text.begin(), text.end(), [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

}  // namespace longhaul
