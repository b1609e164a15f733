#include "io/json.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>

#include "io/file.h"
#include "io/lfs_pointer.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

constexpr int kMaxDepth = 128;

[[noreturn]] void Reject(std::string_view text, size_t offset, std::string_view name,
                         std::string_view reason) {
  const std::string_view before = text.substr(0, offset);
  const size_t line = 1 + std::count(before.begin(), before.end(), '\n');
  const size_t column = before.size() - (before.rfind('\n') + 1) + 1;
  throw Error(ErrorCode::kBadInput, fmt::format("{} is not valid JSON: line {}, column {}: {}",
                                                name, line, column, reason));
}

// What the parser lets through: it takes any depth, and reads a NUL byte as the end of the text.
void CheckDepthAndNul(std::string_view text, std::string_view name) {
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
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
}

std::string_view After(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  return at == std::string_view::npos ? text : text.substr(at + marker.size());
}

template <typename Json>
Json Parse(std::string_view text, std::string_view name) {
  RejectLfsPointer(text, name);
  CheckDepthAndNul(text, name);
  try {
    return Json::parse(text.data(), text.data() + text.size());
  } catch (const nlohmann::json::parse_error& error) {
    // The library's message ends by quoting the input, which can be huge or binary.
    const std::string_view reason = After(error.what(), " - ");
    Reject(text, error.byte - 1, name, reason.substr(0, reason.find("; last read")));
  } catch (const nlohmann::json::exception& error) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} is not valid JSON: {:.80}", name, After(error.what(), "] ")));
  }
}

}  // namespace

nlohmann::ordered_json ParseJson(std::string_view text, std::string_view name) {
  return Parse<nlohmann::ordered_json>(text, name);
}

nlohmann::ordered_json ReadJsonFile(const std::filesystem::path& path) {
  return ParseJson(ReadFile(path), path.string());
}

nlohmann::json ParseUnorderedJson(std::string_view text, std::string_view name) {
  return Parse<nlohmann::json>(text, name);
}

}  // namespace longhaul
