// Results as JSON Lines. A line of the kind "run" has a commit, hardware and settings, and an id
// that is their hash. Every other line has that id, and a key that stands for all else that it
// depends on. So a run that is repeated finds what it has done already.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "bench/results/row.h"
#include "io/file.h"

namespace longhaul::bench {

// A short name for any bytes.
std::string KeyOf(std::string_view bytes);

// Leaves out a last line that a crash cut short.
std::vector<Row> ReadResults(const std::filesystem::path& path);

class Journal {
 public:
  // With an empty path, nothing is written.
  Journal(const std::filesystem::path& path, Row run);

  // What this run has under a key, from this process or an earlier one. It stays valid.
  const Row* Find(const std::string& key) const;
  // It is on the disk when this returns.
  const Row& Add(std::string_view kind, const std::string& key, Row cells);
  const Row& FindOrAdd(std::string_view kind, const std::string& key,
                       const std::function<Row()>& measure) {
    const Row* row = Find(key);
    return row != nullptr ? *row : Add(kind, key, measure());
  }

 private:
  void Write(const Row& row);

  std::string id_;
  std::optional<Row> unwritten_run_;
  std::optional<File> file_;
  std::unordered_map<std::string, Row> rows_;
};

}  // namespace longhaul::bench
