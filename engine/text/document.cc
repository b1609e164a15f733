#include "engine/text/document.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>
#include <system_error>
#include <utility>

#include "engine/text/text_file.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kBlank = " \t\n\v\f\r";

// Files that share a fate, told in one line of bounded length.
class NameList {
 public:
  void Add(std::string_view name) {
    if (++count_ > kMaxNames) return;
    names_ += fmt::format("{}{}", count_ > 1 ? ", " : "", name);
  }
  std::string Text() const {
    return count_ > kMaxNames ? fmt::format("{} and {} more", names_, count_ - kMaxNames) : names_;
  }

 private:
  static constexpr int64_t kMaxNames = 5;

  std::string names_;
  int64_t count_ = 0;
};

// Reads the files that some paths lead to.
class Collector {
 public:
  struct File {
    std::string name;
    std::string text;
  };

  void AddPath(const fs::path& path) {
    std::error_code error;  // Reading the path will report it.
    if (path != "-" && fs::is_directory(path, error)) {
      saw_folder_ = true;
      error = AddFolder(path);
      if (error) {
        throw Error(ErrorCode::kBadInput, fmt::format("cannot read the folder {}: {}",
                                                      DisplayName(path), error.message()));
      }
    } else if (IsFirstVisit(path)) {
      Keep(path, LoadText(path));
    }
  }

  std::vector<std::string> Notices() const {
    std::vector<std::string> notices;
    for (const auto& [fate, names] : fates_) notices.push_back(fate + ": " + names.Text());
    return notices;
  }

  std::vector<File>& files() { return files_; }
  bool saw_folder() const { return saw_folder_; }

 private:
  void Skip(const fs::path& path, std::string_view reason) {
    fates_[fmt::format("skipped, {}", reason)].Add(DisplayName(path));
  }

  bool IsFirstVisit(const fs::path& path) {
    std::error_code error;
    const fs::path real = path == "-" ? path : fs::canonical(path, error);
    if (error || visited_.insert(real).second) return true;
    Skip(path, "already read");
    return false;
  }

  void Keep(const fs::path& path, DecodedText decoded) {
    if (decoded.text.find_first_not_of(kBlank) == std::string::npos) return Skip(path, "empty");
    if (!decoded.guess.empty()) fates_["read as " + decoded.guess].Add(DisplayName(path));
    files_.push_back({DisplayName(path), std::move(decoded.text)});
  }

  std::error_code AddFolder(const fs::path& folder) {
    std::error_code error;
    std::vector<fs::path> entries;
    for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
      entries.push_back(it->path());
    }
    if (error) return error;
    std::sort(entries.begin(), entries.end());
    for (const fs::path& entry : entries) AddEntry(entry);
    return {};
  }

  void AddEntry(const fs::path& path) {
    if (path.filename().string().starts_with('.')) return Skip(path, "hidden");
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error) return Skip(path, "unreadable");
    if (fs::is_directory(status)) {
      // A link may lead in a circle, or out to the whole disk.
      if (fs::is_symlink(path, error)) return Skip(path, "a link to a folder");
      if (AddFolder(path)) Skip(path, "unreadable");
      return;
    }
    if (!fs::is_regular_file(status)) return Skip(path, "not a regular file");

    // The first bytes spare reading the whole of a video or a model.
    std::ifstream stream(path, std::ios::binary);
    std::string head(8192, '\0');
    stream.read(head.data(), std::ssize(head));
    if (!stream.is_open() || stream.bad()) return Skip(path, "unreadable");
    head.resize(stream.gcount());
    if (BinaryKind(head)) return Skip(path, "binary");
    if (!IsFirstVisit(path)) return;
    try {
      Keep(path, LoadText(path));
    } catch (const Error& failure) {
      Skip(path, failure.code() == ErrorCode::kBadInput ? "binary or in an unknown encoding"
                                                        : "unreadable");
    }
  }

  std::vector<File> files_;
  std::set<fs::path> visited_;
  std::map<std::string, NameList> fates_;
  bool saw_folder_ = false;
};

}  // namespace

Document Document::Load(const std::vector<fs::path>& paths, const NoticeFn& notice) {
  if (paths.empty()) return {};
  Collector collector;
  for (const fs::path& path : paths) collector.AddPath(path);
  std::vector<Collector::File>& files = collector.files();
  if (files.empty()) {
    NameList names;
    for (const fs::path& path : paths) names.Add(DisplayName(path));
    std::string message = "there is no text in " + names.Text();
    if (collector.saw_folder()) {
      for (const std::string& line : collector.Notices()) message += "\n  " + line;
    }
    throw Error(ErrorCode::kBadInput, message);
  }
  if (notice) {
    for (const std::string& line : collector.Notices()) notice(line);
  }

  Document document;
  std::string& text = document.text_;
  if (paths.size() == 1 && !collector.saw_folder()) {
    text = std::move(files[0].text);
    document.files_.push_back({std::move(files[0].name), {0, std::ssize(text)}});
    return document;
  }
  for (Collector::File& file : files) {
    if (!text.empty()) text += text.ends_with('\n') ? "\n" : "\n\n";
    text += fmt::format("File: {}\n", file.name);
    const int64_t begin = std::ssize(text);
    text += std::exchange(file.text, {});
    document.files_.push_back({std::move(file.name), {begin, std::ssize(text)}});
  }
  return document;
}

Document Document::FromText(std::string_view text, std::string name) {
  RequireUtf8(text, name);
  Document document;
  document.text_ = text;
  document.files_.push_back({std::move(name), {0, std::ssize(text)}});
  return document;
}

std::vector<Source> Document::Locate(ByteRange range) const {
  std::vector<Source> sources;
  for (const File& file : files_) {
    const int64_t begin = std::max(range.begin, file.range.begin);
    const int64_t end = std::min(range.end, file.range.end);
    if (begin >= end) continue;
    const std::string_view part = std::string_view{text_}.substr(begin, end - begin);
    if (part.find_first_not_of(kBlank) == std::string_view::npos) continue;
    const char* first = part.data() + part.find_first_not_of(kBlank);
    const char* last = part.data() + part.find_last_not_of(kBlank);
    const int64_t first_line = 1 + std::count(text_.data() + file.range.begin, first, '\n');
    sources.push_back({file.path, first_line, first_line + std::count(first, last, '\n')});
  }
  return sources;
}

}  // namespace longhaul
