#include "engine/cli/batch_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "longhaul/error.h"

namespace longhaul::cli {
namespace {

using nlohmann::json;

constexpr std::string_view kSpaces = " \t\n\r\f\v";

[[noreturn]] void Refuse(const std::string& origin, std::string_view reason) {
  throw Error(ErrorCode::kBadInput, fmt::format("{}: {}", origin, reason));
}

std::string_view SkipSpaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kSpaces), text.size()));
}

// Whether `text` opens with `bracket` and then one of `next`: `["` is JSON, and `[INST]` is not.
bool Opens(std::string_view text, char bracket, std::string_view next) {
  text = SkipSpaces(text);
  if (!text.starts_with(bracket)) return false;
  text = SkipSpaces(text.substr(1));
  return text.empty() || next.find(text[0]) != std::string_view::npos;
}

std::vector<Item> Lines(std::string_view text, const std::string& name) {
  std::vector<Item> lines;
  int64_t number = 1;
  for (size_t start = 0; start < text.size(); ++number) {
    const size_t end = std::min(text.find('\n', start), text.size());
    const std::string_view line = text.substr(start, end - start);
    if (!IsBlank(line)) lines.push_back({std::string(line), fmt::format("{}:{}", name, number)});
    start = end + 1;
  }
  return lines;
}

// Sets `fault` if it isn't JSON.
json ParseJson(std::string_view text, std::string& fault) {
  try {
    return json::parse(text);
  } catch (const json::exception& error) {
    const std::string_view what = error.what();  // "[json.exception.NAME] reason"
    fault = fmt::format("not valid JSON: {}", what.substr(what.find(' ') + 1, 200));
    return {};
  }
}

Item ItemOf(const json& value, const std::string& origin, std::set<std::string>& unused) {
  if (value.is_string()) return {value.get<std::string>(), origin};
  for (const char* key : {"question", "prompt", "text"}) {
    if (!value.contains(key) || !value[key].is_string()) continue;
    for (const auto& member : value.items()) {
      if (member.key() != key) unused.insert(member.key());
    }
    return {value[key].get<std::string>(), origin};
  }
  return {"", origin,
          R"(expected a string, or an object with a string "question", "prompt" or "text")"};
}

bool AreJsonLines(const std::vector<Item>& lines) {
  if (!lines.empty() && Opens(lines[0].text, '{', "\"")) return true;
  return std::all_of(lines.begin(), lines.end(), [](const Item& line) {
    const char first = SkipSpaces(line.text).front();
    return (first == '"' || first == '{') && json::accept(line.text);
  });
}

}  // namespace

std::vector<Item> ParseBatch(std::string_view text, const std::filesystem::path& path,
                             const std::function<void(std::string_view)>& on_notice) {
  const std::string name = path == "-" ? "standard input" : path.string();
  const bool named_json = path.extension() == ".json" || path.extension() == ".jsonl";
  std::vector<Item> items;
  std::set<std::string> unused;
  if (Opens(text, '[', "\"{]") ||
      (SkipSpaces(text).starts_with('[') && (named_json || json::accept(text)))) {
    std::string fault;
    const json array = ParseJson(text, fault);
    if (!fault.empty()) Refuse(name, fault);
    for (const json& value : array) {
      items.push_back(ItemOf(value, fmt::format("{}: item {}", name, items.size() + 1), unused));
    }
  } else {
    items = Lines(text, name);
    if (named_json || AreJsonLines(items)) {
      for (Item& line : items) {
        const json value = ParseJson(line.text, line.fault);
        if (line.fault.empty()) line = ItemOf(value, line.origin, unused);
      }
    }
  }
  if (items.empty()) Refuse(name, "it holds no questions or prompts");
  if (!unused.empty()) {
    on_notice(fmt::format("{}: these members have no effect: {}", name, fmt::join(unused, ", ")));
  }
  return items;
}

bool IsBlank(std::string_view text) { return SkipSpaces(text).empty(); }

bool IsUtf8(std::string_view text) {
  const json value = text;
  return value.dump(-1, ' ', false, json::error_handler_t::ignore) ==
         value.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace longhaul::cli
