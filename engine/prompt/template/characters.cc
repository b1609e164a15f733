#include "engine/prompt/template/characters.h"

#include <utf8proc.h>

#include "engine/common/utf8.h"

namespace longhaul::jinja {
namespace {

constexpr Character kInvalid = {0xFFFD, 1};

}  // namespace

Character FirstCharacter(std::string_view text) {
  const auto* data = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  if (data[0] < 0x80) return {data[0], 1};
  int32_t code = 0;
  const int64_t bytes = utf8proc_iterate(data, std::ssize(text), &code);
  return bytes > 0 ? Character{code, bytes} : kInvalid;
}

Character LastCharacter(std::string_view text) {
  for (int64_t bytes = 1; bytes <= 4 && bytes <= std::ssize(text); ++bytes) {
    const std::string_view tail = text.substr(text.size() - bytes);
    if ((tail[0] & 0xC0) == 0x80) continue;
    const Character last = FirstCharacter(tail);
    return last.bytes == bytes ? last : kInvalid;
  }
  return kInvalid;
}

int64_t CountCharacters(std::string_view text) {
  int64_t count = 0;
  for (; !text.empty(); ++count) text.remove_prefix(FirstCharacter(text).bytes);
  return count;
}

int64_t SkipCharacters(std::string_view text, int64_t count) {
  int64_t at = 0;
  for (; count > 0 && at < std::ssize(text); --count) at += FirstCharacter(text.substr(at)).bytes;
  return at;
}

std::string EncodeCharacter(int32_t code) {
  std::string text;
  AppendUtf8(code, text);
  return text;
}

bool IsSpace(int32_t code) { return IsPythonSpace(code); }

bool IsPrintable(int32_t code) {
  // The separators and the "other" categories come last, but for the unassigned.
  const utf8proc_category_t category = utf8proc_category(code);
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

int64_t LeadingSpace(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && IsSpace(FirstCharacter(rest).code)) {
    rest.remove_prefix(FirstCharacter(rest).bytes);
  }
  return std::ssize(text) - std::ssize(rest);
}

int64_t TrailingSpace(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && IsSpace(LastCharacter(rest).code)) {
    rest.remove_suffix(LastCharacter(rest).bytes);
  }
  return std::ssize(text) - std::ssize(rest);
}

}  // namespace longhaul::jinja
