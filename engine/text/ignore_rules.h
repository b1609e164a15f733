// The patterns of .gitignore files, as gitignore(5) has them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace longhaul {

class IgnoreRules {
 public:
  // The file of the folder `base`, which is empty or ends with a slash. `text` has LF line ends. A
  // file that is added later outranks those before it.
  void Add(std::string_view base, std::string_view text);

  // `path` starts from the same folder as the bases do. None of its parents is ignored.
  bool Ignores(std::string_view path, bool is_folder) const;

  // Forgets the rules that ignore a folder, and keeps those that only ignore things in it.
  void Admit(std::string_view folder);

  // For leaving a folder: forgets the rules added since size() was `size`.
  size_t size() const { return rules_.size(); }
  void Shrink(size_t size) { rules_.resize(size); }

 private:
  struct Rule {
    std::string base;
    std::vector<std::string> parts;  // Between its slashes.
    bool negated = false;
    bool folders_only = false;
  };

  std::vector<Rule> rules_;
};

}  // namespace longhaul
