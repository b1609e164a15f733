#include "engine/settings/toml_reader.h"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>

#include "longhaul/error.h"

namespace longhaul {
namespace {

// The parser recurses once per part of a dotted key, so a key must be bounded.
constexpr size_t kMaxLineBytes = 8192;

void RequireShortLines(std::string_view text, const std::string& path) {
  int64_t line = 1;
  for (size_t start = 0; start < text.size(); ++line) {
    const size_t end = std::min(text.find('\n', start), text.size());
    if (end - start > kMaxLineBytes) {
      throw Error(ErrorCode::kBadInput,
                  fmt::format("{}:{}: the line is longer than {} bytes; is this a settings file?",
                              path, line, kMaxLineBytes));
    }
    start = end + 1;
  }
}

SettingValue ToValue(const toml::node& node) {
  if (const auto* flag = node.as_boolean()) return flag->get();
  if (const auto* count = node.as_integer()) return count->get();
  if (const auto* real = node.as_floating_point()) return real->get();
  if (const auto* text = node.as_string()) return text->get();
  const toml::array* array = node.as_array();
  if (array == nullptr) return {};
  std::vector<std::string> list;
  for (const toml::node& item : *array) {
    if (!item.is_string()) return {};
    list.push_back(item.as_string()->get());
  }
  return list;
}

toml::table Parse(std::string_view text, const std::string& path) {
  RequireShortLines(text, path);
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{}:{}: not valid TOML (strings need quotes in a file): {}", path,
                            std::max(error.source().begin.line, 1U), error.description()));
  }
}

}  // namespace

std::vector<TomlEntry> ReadToml(std::string_view text, const std::string& path) {
  std::vector<TomlEntry> entries;
  for (const auto& outer : Parse(text, path)) {
    const std::string name(outer.first.str());
    const toml::table* section = outer.second.as_table();
    if (section == nullptr || section->empty()) {
      entries.push_back(
          {name, ToValue(outer.second), outer.first.source().begin.line, section != nullptr});
      continue;
    }
    for (const auto& inner : *section) {
      entries.push_back({fmt::format("{}.{}", name, inner.first.str()), ToValue(inner.second),
                         inner.first.source().begin.line});
    }
  }
  std::stable_sort(entries.begin(), entries.end(),
                   [](const TomlEntry& a, const TomlEntry& b) { return a.line < b.line; });
  return entries;
}

std::optional<SettingValue> ReadTomlValue(std::string_view text) {
  try {
    const toml::table table = Parse(fmt::format("value = {}", text), "");
    if (table.size() != 1) return std::nullopt;
    return ToValue(*table.get("value"));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace longhaul
