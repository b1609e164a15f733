#include "engine/common/boundary.h"

#include <cstdlib>

#include "engine/common/utf8.h"

namespace longhaul {
namespace {

// How well a passage would start or end at `at`.
enum class Boundary { kNone, kCharacter, kWord, kLine, kSentence };

// Such as "Mrs." or an initial: a capital, and up to two small letters.
bool EndsWithTitle(std::string_view text) {
  text.remove_suffix(1);
  for (int i = 0; i < 2 && !text.empty() && text.back() >= 'a' && text.back() <= 'z'; ++i) {
    text.remove_suffix(1);
  }
  if (text.empty() || text.back() < 'A' || text.back() > 'Z') return false;
  text.remove_suffix(1);
  return text.empty() ||
         (text.back() != '-' && !IsWordChar(CharAt(text, PreviousChar(text, text.size()))));
}

// Those have no space after them.
bool EndsWithWideStop(std::string_view text) {
  return text.ends_with("。") || text.ends_with("！") || text.ends_with("？");
}

Boundary BoundaryAt(std::string_view text, size_t at) {
  if (at == 0 || at == text.size()) return Boundary::kSentence;
  if (IsContinuation(text[at])) return Boundary::kNone;
  const std::string_view before = text.substr(0, at);
  if (before.ends_with("\n\n") || EndsWithWideStop(before)) return Boundary::kSentence;
  if (!IsSpace(text[at])) return Boundary::kCharacter;
  if (EndsSentence(before)) return Boundary::kSentence;
  return text[at] == '\n' ? Boundary::kLine : Boundary::kWord;
}

}  // namespace

ByteRange Trimmed(std::string_view text) {
  const auto blank = [&](size_t at) { return IsPythonSpace(CharAt(text, at)); };
  size_t begin = 0;
  size_t end = text.size();
  while (begin < end && blank(begin)) begin += CharBytes(text[begin]);
  while (begin < end && blank(PreviousChar(text, end))) end = PreviousChar(text, end);
  return {static_cast<int64_t>(begin), static_cast<int64_t>(end)};
}

bool IsSentenceEnd(std::string_view text, int64_t at) {
  return BoundaryAt(text, at) == Boundary::kSentence;
}

bool EndsSentence(std::string_view line) {
  for (const std::string_view closer : {")", "\"", "'", "”", "’"}) {
    if (line.ends_with(closer)) line.remove_suffix(closer.size());
  }
  return (line.ends_with('.') && !EndsWithTitle(line)) || line.ends_with('!') ||
         line.ends_with('?') || EndsWithWideStop(line);
}

int64_t Snap(std::string_view text, int64_t at, int64_t direction, int64_t reach) {
  int64_t best = at;
  for (int64_t i = at; i >= 0 && i <= std::ssize(text) && std::abs(i - at) <= reach;
       i += direction) {
    if (BoundaryAt(text, i) > BoundaryAt(text, best)) best = i;
  }
  return best;
}

}  // namespace longhaul
