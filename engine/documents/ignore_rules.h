// The patterns of .gitignore files, matched by libgit2.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace longhaul {

// Where git keeps the private rules of a repository, worktree or submodule whose top is `folder`.
// There may be no such file.
std::filesystem::path ExcludeFileOf(const std::filesystem::path& folder);

class IgnoreRules {
 public:
  IgnoreRules();
  ~IgnoreRules();

  // The file of the folder `base`, which is empty or ends with a slash. `text` has LF line ends. A
  // file that is added later outranks those before it.
  void Add(std::string_view base, std::string_view text);

  // `path` starts from the same folder as the bases do. None of its parents is ignored.
  bool Ignores(std::string_view path, bool is_folder) const;

  // Forgets the rules that ignore a folder, and keeps those that only ignore things in it.
  void Admit(std::string_view folder);

  // For leaving a folder: forgets the files added since size() was `size`.
  size_t size() const;
  void Shrink(size_t size);

 private:
  struct File;

  std::vector<File> files_;
};

}  // namespace longhaul
