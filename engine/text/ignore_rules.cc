#include "engine/text/ignore_rules.h"

#include <fnmatch.h>

#include <algorithm>

#include "io/strings.h"

namespace longhaul {
namespace {

constexpr std::string_view kAnyDepth = "**";

// Each pair of a pattern's part and a name is tried at most once, however many `**` there are.
bool Matches(const std::vector<std::string>& parts, const std::vector<std::string>& names) {
  std::vector<bool> reached(names.size() + 1);  // By how many names the parts so far can take.
  reached[0] = true;
  for (const std::string& part : parts) {
    if (part == kAnyDepth) {
      std::fill(std::find(reached.begin(), reached.end(), true), reached.end(), true);
      continue;
    }
    for (size_t i = names.size(); i > 0; --i) {
      reached[i] = reached[i - 1] && fnmatch(part.c_str(), names[i - 1].c_str(), 0) == 0;
    }
    reached[0] = false;
  }
  return reached.back();
}

}  // namespace

void IgnoreRules::Add(std::string_view base, std::string_view text) {
  for (std::string_view line : SplitAt(text, '\n')) {
    while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
    if (line.starts_with('#')) continue;
    Rule rule = {std::string(base), {}, line.starts_with('!'), line.ends_with('/')};
    if (rule.negated) line.remove_prefix(1);
    if (rule.folders_only) line.remove_suffix(1);
    if (line.empty()) continue;
    const bool anchored = line.find('/') != std::string_view::npos;
    rule.parts = SplitAt<std::string>(line.substr(line.starts_with('/') ? 1 : 0), '/');
    // "a/**" is what is inside a, and not a itself.
    if (rule.parts.back() == kAnyDepth) rule.parts.emplace_back("*");
    if (!anchored) rule.parts.emplace(rule.parts.begin(), kAnyDepth);
    rules_.push_back(std::move(rule));
  }
}

void IgnoreRules::Admit(std::string_view folder) {
  if (!Ignores(folder, true)) return;
  std::erase_if(rules_, [&](const Rule& rule) {
    return !rule.negated && folder.starts_with(rule.base) &&
           Matches(rule.parts, SplitAt<std::string>(folder.substr(rule.base.size()), '/'));
  });
}

bool IgnoreRules::Ignores(std::string_view path, bool is_folder) const {
  const std::string* base = nullptr;
  std::vector<std::string> names;
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if ((rule->folders_only && !is_folder) || !path.starts_with(rule->base)) continue;
    if (base == nullptr || *base != rule->base) {
      base = &rule->base;
      names = SplitAt<std::string>(path.substr(base->size()), '/');
    }
    if (Matches(rule->parts, names)) return !rule->negated;
  }
  return false;
}

}  // namespace longhaul
