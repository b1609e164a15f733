#include "engine/prompt/template/strings.h"

#include <utf8proc.h>

#include <cstring>

namespace longhaul::jinja {
namespace {

Character CharacterAtEnd(std::string_view text, Side end) {
  return end == Side::kLeft ? FirstCharacter(text) : LastCharacter(text);
}

// The bytes at one end of the text whose characters all pass `test`.
template <typename Test>
int64_t Span(std::string_view text, Side end, Budget& budget, Test test) {
  const int64_t size = std::ssize(text);
  while (!text.empty()) {
    const Character next = CharacterAtEnd(text, end);
    if (!test(next.code)) break;
    text = text.substr(end == Side::kLeft ? next.bytes : 0, text.size() - next.bytes);
  }
  budget.Scan(size - std::ssize(text));
  return size - std::ssize(text);
}

Text Take(const Text& text, Side end, int64_t bytes) {
  return end == Side::kLeft ? text.Sub(0, bytes) : text.Sub(text.size() - bytes, text.size());
}

Text Drop(const Text& text, Side end, int64_t bytes) {
  return Take(text, end == Side::kLeft ? Side::kRight : Side::kLeft, text.size() - bytes);
}

List SplitAtSpace(Text rest, int64_t limit, Side from, Budget& budget) {
  List parts(budget);
  while (true) {
    rest = Strip(rest, None{}, from, budget);
    if (rest.empty()) return parts;
    const int64_t bytes = parts.size() == limit ? rest.size()
                                                : Span(rest.view(), from, budget,
                                                       [](int32_t code) { return !IsSpace(code); });
    parts.Add(Take(rest, from, bytes));
    rest = Drop(rest, from, bytes);
  }
}

List SplitAt(Text rest, std::string_view separator, int64_t limit, Side from, Budget& budget) {
  if (separator.empty()) Fail("the separator is empty");
  List parts(budget);
  while (parts.size() != limit) {
    const int64_t at = Find(rest.view(), separator, from, budget);
    if (at < 0) break;
    const int64_t bytes = from == Side::kLeft ? at : rest.size() - at - std::ssize(separator);
    parts.Add(Take(rest, from, bytes));
    rest = Drop(rest, from, bytes + std::ssize(separator));
  }
  parts.Add(std::move(rest));
  return parts;
}

bool EndsLine(int32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

bool IsCased(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

// `previous` is -1 at the start.
bool WantsUpper(Case to, int32_t previous) {
  if (to == Case::kLower || to == Case::kUpper) return to == Case::kUpper;
  if (previous < 0) return true;
  if (to == Case::kTitle) return !IsCased(previous);
  return to == Case::kTitleAfterSpace &&
         (IsSpace(previous) || std::u32string_view(U"-({[<").find(previous) != std::string::npos);
}

}  // namespace

int64_t Find(std::string_view text, std::string_view part, Side side, Budget& budget) {
  if (part.empty()) return side == Side::kLeft ? 0 : std::ssize(text);
  if (part.size() > text.size()) return -1;
  if (side == Side::kLeft) {
    // Linear at worst, which string_view::find is not.
    const void* hit = memmem(text.data(), text.size(), part.data(), part.size());
    const int64_t at = hit == nullptr ? -1 : static_cast<const char*>(hit) - text.data();
    budget.Scan(at < 0 ? std::ssize(text) : at + std::ssize(part));
    return at;
  }
  int64_t at = std::ssize(text) - std::ssize(part);
  for (; at >= 0; --at) {
    if (text[at] != part[0]) continue;
    budget.Scan(std::ssize(part));
    if (text.substr(at).starts_with(part)) break;
  }
  budget.Scan(std::ssize(text) - at);
  return at;
}

Text Strip(const Text& text, const Value& characters, Side side, Budget& budget) {
  const std::string_view set = characters.is_none() ? "" : characters.text().view();
  const auto is_stripped = [&](int32_t code) {
    if (characters.is_none()) return IsSpace(code);
    return Find(set, EncodeCharacter(code), Side::kLeft, budget) >= 0;
  };
  Text rest = text;
  for (const Side end : {Side::kLeft, Side::kRight}) {
    if (side != end && side != Side::kBoth) continue;
    rest = Drop(rest, end, Span(rest.view(), end, budget, is_stripped));
  }
  return rest;
}

List Split(const Text& text, const Value& separator, int64_t limit, Side from, Budget& budget) {
  List parts = separator.is_none() ? SplitAtSpace(text, limit, from, budget)
                                   : SplitAt(text, separator.text().view(), limit, from, budget);
  if (from == Side::kLeft) return parts;
  List in_order(budget);
  for (int64_t i = parts.size() - 1; i >= 0; --i) in_order.Add(parts[i]);
  return in_order;
}

List SplitLines(const Text& text, bool keep_ends, Budget& budget) {
  List lines(budget);
  for (Text rest = text; !rest.empty();) {
    const int64_t bytes =
        Span(rest.view(), Side::kLeft, budget, [](int32_t code) { return !EndsLine(code); });
    const std::string_view after = rest.view().substr(bytes);
    const int64_t end = bytes + (after.starts_with("\r\n") ? 2 : SkipCharacters(after, 1));
    lines.Add(rest.Sub(0, keep_ends ? end : bytes));
    rest = Drop(rest, Side::kLeft, end);
  }
  return lines;
}

Text Replace(const Text& text, const Text& from, const Text& to, int64_t limit, Budget& budget) {
  Text out;
  Text rest = text;
  for (int64_t done = 0; done != limit; ++done) {
    int64_t at = Find(rest.view(), from.view(), Side::kLeft, budget);
    if (from.empty() && done > 0) {  // An empty string matches between all characters.
      at = rest.empty() ? -1 : FirstCharacter(rest.view()).bytes;
    }
    if (at < 0) break;
    budget.Step();
    out.Append(rest.Sub(0, at), budget);
    out.Append(to, budget);
    rest = Drop(rest, Side::kLeft, at + from.size());
  }
  out.Append(rest, budget);
  return out;
}

Text ChangeCase(const Text& text, Case to, Budget& budget) {
  constexpr int32_t kSharpS = 0xDF;
  int32_t previous = -1;
  return MapCharacters(text, budget, [&](int32_t code, std::string_view bytes, std::string& out) {
    const bool upper = WantsUpper(to, std::exchange(previous, code));
    const int32_t mapped = upper ? utf8proc_toupper(code) : utf8proc_tolower(code);
    if (upper && code == kSharpS) {
      out += to == Case::kUpper || to == Case::kTitleAfterSpace ? "SS" : "Ss";
    } else if (mapped == code) {
      out += bytes;
    } else {
      out += EncodeCharacter(mapped);
    }
  });
}

Text MapCharacters(const Text& text, Budget& budget,
                   const std::function<void(int32_t, std::string_view, std::string&)>& spell) {
  constexpr size_t kFlushBytes = 1 << 16;
  budget.Step(text.size() / 4);
  Text out;
  std::string pending;
  int64_t at = 0;
  const auto map_until = [&](int64_t end, bool literal) {
    while (at < end) {
      const std::string_view rest = text.view().substr(at, end - at);
      const Character next = FirstCharacter(rest);
      spell(next.code, rest.substr(0, next.bytes), pending);
      at += next.bytes;
      if (at < end && pending.size() < kFlushBytes) continue;
      out.Append(pending, budget, literal);
      pending.clear();
    }
  };
  for (const ByteRange& range : text.LiteralRanges()) {
    map_until(range.begin, false);
    map_until(range.end, true);
  }
  map_until(text.size(), false);
  return out;
}

}  // namespace longhaul::jinja
