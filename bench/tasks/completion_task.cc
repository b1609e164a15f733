#include "bench/tasks/completion_task.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "engine/search/code_lines.h"

namespace longhaul::bench {
namespace {

// Where the second part of a snake_case or CamelCase name starts, or its size.
size_t EndOfFirstPart(std::string_view name) {
  for (size_t i = 2; i + 1 < name.size(); ++i) {
    const bool hump = std::islower(name[i - 1]) != 0 && std::isupper(name[i]) != 0;
    if (hump || (name[i] == '_' && name[i - 1] != '_')) return i;
  }
  return name.size();
}

}  // namespace

bool Cursor::IsFinishedBy(std::string_view continuation) const {
  const std::string whole = name.substr(0, typed).append(continuation);
  return IdentifiersOf(whole).front() == name;
}

std::vector<Cursor> FindCursors(std::string_view project, std::string_view file,
                                const Tokenizer& tokenizer) {
  const std::vector<std::string_view> names = IdentifiersOf(project);
  std::set<std::string_view> unused(names.begin(), names.end());
  const std::vector<uint32_t> starts = tokenizer.EncodeBare(file).starts;
  std::vector<Cursor> cursors;
  for (const std::string_view name : IdentifiersOf(file)) {
    if (unused.erase(name) == 0) continue;
    const int64_t begin = name.data() - file.data();
    const auto end =
        std::ranges::lower_bound(starts, begin + static_cast<int64_t>(EndOfFirstPart(name)));
    if (end == starts.end() || *end >= begin + std::ssize(name)) continue;
    cursors.push_back(
        {std::string(file.substr(0, *end)), std::string(name), static_cast<size_t>(*end - begin)});
  }
  return cursors;
}

std::string CommonestName(std::string_view project, const Cursor& cursor) {
  const std::string_view typed = std::string_view{cursor.name}.substr(0, cursor.typed);
  std::map<std::string_view, int> uses;
  for (const std::string_view text : {project, std::string_view{cursor.before}}) {
    for (const std::string_view name : IdentifiersOf(text)) {
      if (name.size() > typed.size() && name.starts_with(typed)) ++uses[name];
    }
  }
  return std::string(
      std::ranges::max_element(uses, {}, [](const auto& one) { return one.second; })->first);
}

}  // namespace longhaul::bench
