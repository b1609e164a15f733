#pragma once

#include <string>
#include <string_view>

namespace longhaul {

// What a text is written in. One that has no clear language counts as English.
struct Language {
  // A few pages are enough.
  static Language Of(std::string_view text);

  std::string code = "en";    // Of most of it, by ISO 639.
  bool multilingual = false;  // A tenth of it or more is not English.
};

}  // namespace longhaul
