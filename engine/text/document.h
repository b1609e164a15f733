#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "engine/text/byte_range.h"
#include "engine/text/utf8.h"
#include "io/notice.h"
#include "longhaul/answer.h"

namespace longhaul {

// The text that questions are asked about, and the files that it came from.
class Document {
 public:
  // Each path is a file, a folder or "-". One file is its text alone. Otherwise the files are
  // joined, each under a line with its path. What a folder holds that is hidden, binary or
  // unreadable is skipped with a notice. Paths that give no text at all are an Error (kBadInput).
  static Document Load(const std::vector<std::filesystem::path>& paths, const NoticeFn& notice);
  // `text` is taken as it is, and must be UTF-8.
  static Document FromText(std::string_view text, std::string name);

  const std::string& text() const { return text_; }

  // The lines of each file that a range of text() touches, less the blank ones at its edges.
  std::vector<Source> Locate(ByteRange range) const;

 private:
  struct File {
    std::string path;
    ByteRange range;  // In text_, without the label.
  };

  std::string text_;
  std::vector<File> files_;
};

}  // namespace longhaul
