#include "io/json.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <type_traits>
#include <vector>

#include "io/file.h"
#include "io/lfs_pointer.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

constexpr int kMaxDepth = 128;
// An ordered object compares each key with all before it. This allows one of 20,000 members.
constexpr int64_t kMaxKeyComparisons = 200'000'000;

// Python writes these, and the parser has no way to take them. Each is handed to it inside a
// wrapper that no file has, and the wrapper is then replaced with the number.
struct NonFinite {
  std::string_view word;
  double value;
};
constexpr std::array kNonFinite = {
    NonFinite{"NaN", std::numeric_limits<double>::quiet_NaN()},
    NonFinite{"Infinity", std::numeric_limits<double>::infinity()},
    NonFinite{"-Infinity", -std::numeric_limits<double>::infinity()}};
constexpr std::string_view kWrapperStart = R"({"\u0000":")";
constexpr std::string_view kWrapperEnd = R"("})";

[[noreturn]] void Reject(std::string_view text, size_t offset, std::string_view name,
                         std::string_view reason) {
  const std::string_view before = text.substr(0, offset);
  const size_t line = 1 + std::count(before.begin(), before.end(), '\n');
  const size_t column = before.size() - (before.rfind('\n') + 1) + 1;
  throw Error(ErrorCode::kBadInput, fmt::format("{} is not valid JSON: line {}, column {}: {}",
                                                name, line, column, reason));
}

// Refuses what the parser lets through: it takes any depth, and reads a NUL byte as the end of the
// text. Returns the numbers that are not finite, as parts of the text.
std::vector<std::string_view> Scan(std::string_view text, std::string_view name, bool ordered) {
  std::vector<std::string_view> words;
  std::array<int64_t, kMaxDepth + 1> members = {};
  int64_t comparisons = 0;
  int64_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\0') Reject(text, i, name, "a NUL byte");
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxDepth) {
        Reject(text, i, name, fmt::format("nested more than {} deep", kMaxDepth));
      }
      members[depth] = 0;
    } else if (c == ']' || c == '}') {
      depth = std::max<int64_t>(0, depth - 1);
    } else if (c == ':' && ordered && (comparisons += members[depth]++) > kMaxKeyComparisons) {
      Reject(text, i, name, "its objects have too many members");
    } else if (c == 'N' || c == 'I' || c == '-') {
      for (const auto& [word, value] : kNonFinite) {
        if (!text.substr(i).starts_with(word)) continue;
        words.push_back(text.substr(i, word.size()));
        i += word.size() - 1;
        break;
      }
    }
  }
  return words;
}

std::string Wrapped(std::string_view text, const std::vector<std::string_view>& words) {
  std::string wrapped;
  const char* rest = text.data();
  for (const std::string_view word : words) {
    wrapped.append(rest, word.data()).append(kWrapperStart).append(word).append(kWrapperEnd);
    rest = word.data() + word.size();
  }
  return wrapped.append(rest, text.data() + text.size());
}

// From an offset in what Wrapped returned to the one in `text`.
size_t Unwrapped(size_t offset, std::string_view text, const std::vector<std::string_view>& words) {
  for (const std::string_view word : words) {
    if (offset <= static_cast<size_t>(word.data() - text.data())) break;
    offset -= kWrapperStart.size() + kWrapperEnd.size();
  }
  return offset;
}

template <typename Json>
void Unwrap(Json& json) {
  if (!json.is_structured()) return;
  if (const auto inside = json.find(std::string(1, '\0')); inside != json.end()) {
    for (const auto& [word, value] : kNonFinite) {
      if (*inside != word) continue;
      json = value;
      return;
    }
  }
  for (Json& item : json) Unwrap(item);
}

std::string_view After(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  return at == std::string_view::npos ? text : text.substr(at + marker.size());
}

template <typename Json>
Json Parse(std::string_view text, std::string_view name) {
  RejectLfsPointer(text, name);
  const std::vector<std::string_view> words =
      Scan(text, name, std::is_same_v<Json, nlohmann::ordered_json>);
  try {
    if (words.empty()) return Json::parse(text.data(), text.data() + text.size());
    Json json = Json::parse(Wrapped(text, words));
    Unwrap(json);
    return json;
  } catch (const nlohmann::json::parse_error& error) {
    // The library's message ends by quoting the input, which can be huge or binary.
    const std::string_view reason = After(error.what(), " - ");
    Reject(text, Unwrapped(error.byte - 1, text, words), name,
           reason.substr(0, reason.find("; last read")));
  } catch (const nlohmann::json::exception& error) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} is not valid JSON: {:.80}", name, After(error.what(), "] ")));
  }
}

}  // namespace

nlohmann::ordered_json ParseJson(std::string_view text, std::string_view name) {
  return Parse<nlohmann::ordered_json>(text, name);
}

nlohmann::json ParseUnorderedJson(std::string_view text, std::string_view name) {
  return Parse<nlohmann::json>(text, name);
}

}  // namespace longhaul
