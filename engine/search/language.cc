#include "engine/search/language.h"

// clang-format off
#include <cstdio>  // CLD2's headers use FILE without it.
#include <cld2/public/compact_lang_det.h>
// clang-format on

#include <array>

namespace longhaul {

Language Language::Of(std::string_view text) {
  constexpr int kLeastPercent = 10;
  const std::string sample(text);
  std::array<CLD2::Language, 3> found = {};
  std::array<int, 3> percents = {};
  int letter_bytes = 0;
  bool reliable = false;
  CLD2::DetectLanguageSummary(sample.c_str(), static_cast<int>(sample.size()), true, found.data(),
                              percents.data(), &letter_bytes, &reliable);
  Language language;
  for (size_t i = 0; reliable && i < found.size(); ++i) {
    if (found[i] == CLD2::UNKNOWN_LANGUAGE || percents[i] < kLeastPercent) continue;
    if (i == 0) language.code = CLD2::LanguageCode(found[i]);
    language.multilingual = language.multilingual || found[i] != CLD2::ENGLISH;
  }
  return language;
}

}  // namespace longhaul
