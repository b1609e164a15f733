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

std::vector<Request> Lines(std::string_view text, const std::string& name) {
  std::vector<Request> lines;
  int64_t number = 1;
  for (size_t start = 0; start < text.size(); ++number) {
    const size_t end = std::min(text.find('\n', start), text.size());
    const std::string_view line = text.substr(start, end - start);
    if (!IsBlank(line)) lines.push_back({std::string(line), fmt::format("{}:{}", name, number)});
    start = end + 1;
  }
  return lines;
}

json ParseJson(std::string_view text, const std::string& origin) {
  try {
    return json::parse(text);
  } catch (const json::exception& error) {
    const std::string_view what = error.what();  // "[json.exception.NAME] reason"
    Refuse(origin, fmt::format("not valid JSON: {}", what.substr(what.find(' ') + 1, 200)));
  }
}

std::string TextOf(const json& item, const std::string& origin, std::set<std::string>& unused) {
  if (item.is_string()) return item.get<std::string>();
  for (const char* key : {"question", "prompt", "text"}) {
    if (!item.contains(key) || !item[key].is_string()) continue;
    for (const auto& member : item.items()) {
      if (member.key() != key) unused.insert(member.key());
    }
    return item[key].get<std::string>();
  }
  Refuse(origin, R"(expected a string, or an object with a string "question", "prompt" or "text")");
}

bool AreJsonLines(const std::vector<Request>& lines) {
  if (!lines.empty() && Opens(lines[0].text, '{', "\"")) return true;
  return std::all_of(lines.begin(), lines.end(), [](const Request& line) {
    const char first = SkipSpaces(line.text).front();
    return (first == '"' || first == '{') && json::accept(line.text);
  });
}

}  // namespace

std::vector<Request> ParseBatch(std::string_view text, const std::filesystem::path& path,
                                const std::function<void(std::string_view)>& on_notice) {
  const std::string name = path == "-" ? "standard input" : path.string();
  const bool named_json = path.extension() == ".json" || path.extension() == ".jsonl";
  std::vector<Request> requests;
  std::set<std::string> unused;
  if (Opens(text, '[', "\"{]") ||
      (SkipSpaces(text).starts_with('[') && (named_json || json::accept(text)))) {
    for (const json& item : ParseJson(text, name)) {
      const std::string origin = fmt::format("{}: item {}", name, requests.size() + 1);
      requests.push_back({TextOf(item, origin, unused), origin});
    }
  } else {
    requests = Lines(text, name);
    if (named_json || AreJsonLines(requests)) {
      for (Request& line : requests) {
        line.text = TextOf(ParseJson(line.text, line.origin), line.origin, unused);
      }
    }
  }
  if (requests.empty()) Refuse(name, "it holds no questions or prompts");
  if (!unused.empty()) {
    on_notice(fmt::format("{}: these members have no effect: {}", name, fmt::join(unused, ", ")));
  }
  return requests;
}

bool IsBlank(std::string_view text) { return SkipSpaces(text).empty(); }

bool IsUtf8(std::string_view text) {
  const json value = text;
  return value.dump(-1, ' ', false, json::error_handler_t::ignore) ==
         value.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace longhaul::cli
