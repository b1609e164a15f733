// libgit2 is given each file's rules in memory, and never the user's folder. Left to read a working
// tree, it differs from git: it drops a rule such as "!keep.log" unless an earlier rule of the same
// file seems to cover it. It would also refuse another user's repository, pass over a file that it
// can't read, and ignore all that is in an ignored folder that the user has asked for.
#include "engine/documents/ignore_rules.h"

#include <fmt/format.h>
#include <git2.h>
#include <git2/sys/repository.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "io/strings.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

namespace fs = std::filesystem;

using Repository = std::unique_ptr<git_repository, decltype(&git_repository_free)>;

void Check(int result) {
  if (result >= 0) return;
  const git_error* error = git_error_last();
  throw Error(ErrorCode::kIo,
              fmt::format("libgit2 failed: {}", error != nullptr ? error->message : "no reason"));
}

void StartLibgit2() {
  static const int kStarted = git_libgit2_init();
  Check(kStarted);
}

// Rules that match no ordinary path to git. libgit2 1.5 takes `bin\` for `bin`, drops a last tab,
// ends a rule at a form feed, and crashes on `!//`.
bool MatchesNothing(std::string_view rule) {
  if (rule.find("//") != std::string_view::npos) return true;
  if (rule.find_first_of("\f\v") != std::string_view::npos) return true;
  const size_t last = rule.find_last_not_of(' ');
  if (last == std::string_view::npos || rule[last] == '\t') return true;
  if (rule[last] == '/') rule = rule.substr(0, last);
  return (rule.size() - (rule.find_last_not_of('\\') + 1)) % 2 == 1;
}

// "**/**/" means "**/", and libgit2's time grows exponentially with their number.
std::string WithoutRepeats(std::string_view rule) {
  std::vector<std::string_view> parts = SplitAt(rule, '/');
  const auto is_any_depth = [](std::string_view part) {
    return part.size() > 1 && part.find_first_not_of('*') == std::string_view::npos;
  };
  // At a rule's end it has another meaning, so the end is left as it is.
  const auto last = parts.end() - std::min<ptrdiff_t>(2, std::ssize(parts));
  parts.erase(std::unique(parts.begin(), last,
                          [&](auto a, auto b) { return is_any_depth(a) && is_any_depth(b); }),
              last);
  return fmt::format("{}", fmt::join(parts, "/"));
}

// Some rules, and the verdict on a path that none of them matches.
class Matcher {
 public:
  Matcher(std::string_view rules, bool otherwise_ignored) {
    StartLibgit2();
    git_repository* repository = nullptr;
    Check(git_repository_new(&repository));
    repository_.reset(repository);
    // An empty one, in place of the user's.
    git_config* config = nullptr;
    Check(git_config_new(&config));
    const int result = git_repository_set_config(repository, config);
    git_config_free(config);
    Check(result);
    // After a first rule that matches everything, libgit2 keeps every negation, and asks neither
    // about a path's parents nor the user's global excludes.
    Check(git_ignore_add_rule(repository, otherwise_ignored ? "*\n" : "!*\n"));
    for (const std::string_view rule : SplitAt(rules, '\n')) {
      if (MatchesNothing(rule)) continue;
      Check(git_ignore_add_rule(repository, WithoutRepeats(rule).c_str()));
    }
  }

  bool Ignores(std::string_view path, bool is_folder) const {
    const std::string spelled = fmt::format("{}{}", path, is_folder ? "/" : "");
    int ignored = 0;
    Check(git_ignore_path_is_ignored(&ignored, repository_.get(), spelled.c_str()));
    return ignored != 0;
  }

 private:
  Repository repository_ = {nullptr, git_repository_free};
};

}  // namespace

fs::path ExcludeFileOf(const fs::path& folder) {
  std::error_code absent;
  if (!fs::is_regular_file(folder / ".git", absent)) return folder / ".git/info/exclude";
  // That file leads to the repository. Opened as a bare one, it may be anyone's.
  StartLibgit2();
  git_buf found = {};
  git_repository* opened = nullptr;
  const bool exists = git_repository_discover(&found, folder.c_str(), 0, nullptr) == 0 &&
                      git_repository_open_bare(&opened, found.ptr) == 0;
  git_buf_dispose(&found);
  const Repository repository(opened, git_repository_free);
  return exists ? fs::path(git_repository_commondir(opened)) / "info/exclude" : fs::path();
}

// Where it says nothing, the verdict of the files before it stands.
struct IgnoreRules::File {
  File(std::string_view base, std::string_view text)
      : base(base), text(text), if_kept(text, false), if_ignored(text, true) {}

  std::string base;
  std::string text;
  Matcher if_kept;
  Matcher if_ignored;
};

IgnoreRules::IgnoreRules() = default;
IgnoreRules::~IgnoreRules() = default;

void IgnoreRules::Add(std::string_view base, std::string_view text) {
  files_.emplace_back(base, text);
}

size_t IgnoreRules::size() const { return files_.size(); }

void IgnoreRules::Shrink(size_t size) {
  while (files_.size() > size) files_.pop_back();
}

void IgnoreRules::Admit(std::string_view folder) {
  if (!Ignores(folder, true)) return;
  for (File& file : files_) {
    if (!folder.starts_with(file.base)) continue;
    std::string kept;
    for (const std::string_view line : SplitAt(file.text, '\n')) {
      if (Matcher(line, false).Ignores(folder.substr(file.base.size()), true)) continue;
      kept.append(line) += '\n';
    }
    file = File(file.base, kept);
  }
}

bool IgnoreRules::Ignores(std::string_view path, bool is_folder) const {
  bool ignored = false;
  for (const File& file : files_) {
    if (!path.starts_with(file.base)) continue;
    const Matcher& matcher = ignored ? file.if_ignored : file.if_kept;
    ignored = matcher.Ignores(path.substr(file.base.size()), is_folder);
  }
  return ignored;
}

}  // namespace longhaul
