#include "io/file_source.h"

#include <fmt/core.h>

#include <system_error>
#include <utility>

#include "io/file.h"
#include "longhaul/error.h"

namespace longhaul {

namespace {

namespace fs = std::filesystem;

class Folder final : public FileSource {
 public:
  explicit Folder(fs::path path) : path_(std::move(path)) {}

  std::optional<fs::path> Find(const std::string& file) override {
    fs::path path = path_ / file;
    std::error_code error;
    // A link to nothing is a damaged model, not an optional file that was left out.
    if (fs::symlink_status(path, error).type() == fs::file_type::not_found) return std::nullopt;
    const fs::file_status status = fs::status(path, error);
    if (error) throw FileError(error.value(), "open", path);
    if (!fs::is_regular_file(status)) {
      throw Error(ErrorCode::kBadInput, fmt::format("{} is not a regular file", path.string()));
    }
    return path;
  }

  bool Has(const std::string& file) override { return Find(file).has_value(); }
  bool HasLocally(const std::string& file) override { return Has(file); }

  std::vector<std::string> List(bool /*locally*/) override {
    std::vector<std::string> files;
    std::error_code error;
    for (fs::directory_iterator entry(path_, error), end; entry != end; entry.increment(error)) {
      files.push_back(entry->path().filename());
    }
    return files;
  }

 private:
  fs::path path_;
};

}  // namespace

std::unique_ptr<FileSource> OpenFolder(fs::path path) {
  return std::make_unique<Folder>(std::move(path));
}

}  // namespace longhaul
