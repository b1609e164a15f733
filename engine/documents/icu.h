// What every use of ICU needs.
#pragma once

#include <unicode/unistr.h>

#include <string>
#include <string_view>

#include "longhaul/error.h"

namespace longhaul {

// ICU's calls fail only for want of memory or of its data, and do nothing once one has.
class IcuStatus {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): it stands in the place of ICU's own argument.
  operator UErrorCode&() { return code_; }
  UErrorCode* get() { return &code_; }

  void Check() const {
    if (code_ <= U_ZERO_ERROR) return;
    throw Error(ErrorCode::kIo, std::string("ICU failed: ") + u_errorName(code_));
  }

 private:
  UErrorCode code_ = U_ZERO_ERROR;
};

inline icu::UnicodeString Widened(std::string_view utf8) {
  return icu::UnicodeString::fromUTF8({utf8.data(), static_cast<int32_t>(utf8.size())});
}

inline std::string Narrowed(const icu::UnicodeString& text) {
  std::string utf8;
  return text.toUTF8String(utf8);
}

}  // namespace longhaul
