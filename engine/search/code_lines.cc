#include "engine/search/code_lines.h"

#include <algorithm>

#include "io/strings.h"

namespace longhaul {
namespace {

constexpr std::string_view kKeywords =
    " class def enum fn fun func function impl interface module struct sub trait type union ";
constexpr std::string_view kModifiers =
    " abstract async const constexpr crate data default export extern final inline internal let "
    "local"
    " open override private protected pub public sealed static suspend typedef unsafe var ";
constexpr std::string_view kStatements =
    " assert await case catch do elif else except for from if import new raise return switch throw"
    " try using while with yield ";
constexpr std::string_view kCodeExtensions =
    " bash c cc cjs cpp cs cu cuh cxx dart go h hh hpp java js jsx kt lua m mjs php pl py pyi rb rs"
    " scala sh swift ts tsx zig ";
constexpr std::string_view kProseExtensions = " csv log markdown md rst tsv ";

bool IsIdentifierByte(char c) {
  return c == '_' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

}  // namespace

std::vector<std::string_view> IdentifiersOf(std::string_view text) {
  std::vector<std::string_view> identifiers;
  for (auto end = text.begin(); end != text.end();) {
    const auto begin = std::find_if(end, text.end(), IsIdentifierByte);
    end = std::find_if_not(begin, text.end(), IsIdentifierByte);
    if (begin != end) identifiers.emplace_back(begin, end);
  }
  return identifiers;
}

Definition DefinitionOn(const Line& line) {
  constexpr size_t kMostBytes = 300;
  const std::string_view text = line.text.substr(0, kMostBytes);
  if (text.starts_with("#define ") && IdentifiersOf(text).size() > 1)
    return {IdentifiersOf(text)[1]};
  if (text.empty() || !IsIdentifierByte(text[0])) return {};
  const std::string_view head = text.substr(0, text.find_first_of("(=;"));
  const std::string_view rest = text.substr(head.size());
  const std::vector<std::string_view> words = IdentifiersOf(head);
  const auto first =
      std::ranges::find_if(words, [](auto word) { return !IsAmong(word, kModifiers); });
  if (first == words.end() || IsAmong(*first, kStatements)) return {};
  if (IsAmong(*first, kKeywords)) {
    // Prose in a comment may start with such a word too.
    const bool is_code =
        !rest.empty() || text.ends_with(':') || text.ends_with('{') || words.size() == 2;
    if (first + 1 != words.end())
      return is_code ? Definition{first[1], !text.ends_with(';')} : Definition{};
    // A method in Go has its receiver before its name.
    const auto after = IdentifiersOf(rest.substr(std::min(rest.size(), rest.find(')'))));
    return *first == "func" && !after.empty() ? Definition{after[0], true} : Definition{};
  }
  if (rest.starts_with('=')) {
    const auto names = IdentifiersOf(head.substr(0, head.find(": ")));
    return line.indent == 0 ? Definition{names.back(), text.ends_with("=> {")} : Definition{};
  }
  const bool opens =
      text.ends_with('{') || (line.indent == 0 && words.size() > 1 && text.ends_with(','));
  const bool is_function = rest.starts_with('(') && opens && IsIdentifierByte(head.back()) &&
                           head.find('.') == std::string_view::npos;
  return is_function ? Definition{words.back(), true} : Definition{};
}

bool IsPreamble(const Line& line) {
  const auto starts = {"#", "//", "/*", "*", "@", "--", "template <"};
  return std::ranges::any_of(starts,
                             [&](const char* start) { return line.text.starts_with(start); });
}

bool IsCode(std::string_view path, std::span<const Line> lines) {
  const size_t dot = path.rfind('.');
  const std::string_view extension = dot == std::string_view::npos ? "" : path.substr(dot + 1);
  if (IsAmong(extension, kCodeExtensions)) return true;
  if (IsAmong(extension, kProseExtensions)) return false;
  const auto definitions =
      std::ranges::count_if(lines, [](const Line& line) { return DefinitionOn(line).has_body; });
  return definitions > 1 && 50 * definitions >= std::ssize(lines);
}

}  // namespace longhaul
