#include "bench/tasks/record_file.h"

#include <fmt/core.h>

#include <cerrno>
#include <fstream>
#include <iterator>
#include <string_view>

#include "engine/documents/text_file.h"
#include "io/file.h"
#include "longhaul/error.h"

namespace longhaul::bench {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool IsBlank(std::string_view text) { return text.find_first_not_of(kBlank) == text.npos; }

// Leaves the file after the array's bracket, or else at its start.
bool StartsArray(std::istream& file) {
  for (const char c : kByteOrderMark) {
    if (file.peek() == static_cast<unsigned char>(c)) file.get();
  }
  if (char first = 0; file >> first && first == '[') return true;
  file.clear();
  file.seekg(0);
  return false;
}

// Reads up to the comma or the bracket that ends an item, and returns that; or 0 at the file's end.
char ReadItem(std::istream& file, std::string& text) {
  text.clear();
  int64_t depth = 0;
  bool in_string = false;
  bool escaped = false;
  for (std::istreambuf_iterator<char> next(file), end; next != end;) {
    const char c = *next++;
    if (in_string) {
      in_string = escaped || c != '"';
      escaped = !escaped && c == '\\';
    } else if (depth <= 0 && (c == ',' || c == ']')) {
      return c;
    } else {
      in_string = c == '"';
      if (c == '[' || c == '{') ++depth;
      if (c == ']' || c == '}') --depth;
    }
    text += c;
  }
  return 0;
}

// Both return how many they visited.
int64_t VisitItems(std::istream& file, const std::string& path, int64_t limit,
                   const RecordFn& visit) {
  std::string text;
  int64_t count = 0;
  for (char ending = ','; ending == ',';) {
    if (limit > 0 && count == limit) return count;
    ending = ReadItem(file, text);
    if (ending == 0) {
      throw Error(ErrorCode::kBadInput,
                  fmt::format("{} ends within item {} of its array; it may have been cut short",
                              path, count + 1));
    }
    if (ending == ']' && count == 0 && IsBlank(text)) break;
    visit(text, fmt::format("item {} of {}", ++count, path));
  }
  if (char more = 0; file >> more) {
    throw Error(ErrorCode::kBadInput, fmt::format("{} has more text after its array", path));
  }
  return count;
}

int64_t VisitLines(std::istream& file, const std::string& path, int64_t limit,
                   const RecordFn& visit) {
  std::string line;
  int64_t count = 0;
  for (int64_t number = 1; (limit == 0 || count < limit) && std::getline(file, line); ++number) {
    if (IsBlank(line)) continue;
    visit(line, fmt::format("line {} of {}", number, path));
    ++count;
  }
  return count;
}

}  // namespace

void ForEachRecord(const std::filesystem::path& path, int64_t limit, const RecordFn& visit) {
  File::OpenToRead(path);  // It knows why one can't be opened.
  std::ifstream file(path);
  file.exceptions(std::ios::badbit);
  try {
    const auto visit_all = StartsArray(file) ? VisitItems : VisitLines;
    if (visit_all(file, path, limit, visit) > 0) return;
  } catch (const std::ios::failure&) {
    throw FileError(errno, "read", path);
  }
  throw Error(ErrorCode::kBadInput, path.string() + " is empty");
}

}  // namespace longhaul::bench
