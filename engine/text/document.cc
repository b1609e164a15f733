#include "engine/text/document.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/text/collector.h"
#include "engine/text/text_file.h"

namespace longhaul {

Document Document::Load(const std::vector<std::filesystem::path>& paths, const NoticeFn& notice,
                        const std::filesystem::path& base) {
  if (paths.empty()) return {};
  Collected collected = Collect(paths, base, notice);
  if (collected.lone_file) {
    auto& [name, text] = collected.files.front();
    const int64_t bytes = std::ssize(text);
    return {std::move(text), {{std::move(name), 0, {0, bytes}}}};
  }
  Document document;
  for (auto& [name, text] : collected.files) document.Append(name, std::exchange(text, {}));
  return document;
}

Document Document::FromText(std::string_view text, std::string name) {
  RequireUtf8(text, name);
  return {std::string(text), {{std::move(name), 0, {0, std::ssize(text)}}}};
}

void Document::Append(const std::string& path, std::string_view text) {
  if (!text_.empty()) text_ += text_.ends_with('\n') ? "\n" : "\n\n";
  const int64_t label = std::ssize(text_);
  text_ += fmt::format("File: {}\n", path);
  const int64_t begin = std::ssize(text_);
  text_ += text;
  files_.push_back({path, label, {begin, std::ssize(text_)}});
}

std::vector<Source> Document::Locate(ByteRange range) const {
  std::vector<Source> sources;
  for (const File& file : files_) {
    const int64_t begin = std::max(range.begin, file.range.begin);
    const int64_t end = std::min(range.end, file.range.end);
    if (begin >= end) continue;
    const std::string_view part = Slice(text_, {begin, end});
    if (part.find_first_not_of(kBlank) == std::string_view::npos) continue;
    const char* first = part.data() + part.find_first_not_of(kBlank);
    const char* last = part.data() + part.find_last_not_of(kBlank);
    const int64_t first_line = 1 + std::count(text_.data() + file.range.begin, first, '\n');
    sources.push_back({file.path, first_line, first_line + std::count(first, last, '\n')});
  }
  return sources;
}

}  // namespace longhaul
