#include "engine/text/document.h"

#include <fmt/core.h>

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

}  // namespace longhaul
