#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "tests/support/files.h"

namespace longhaul::testing {

struct Outcome {
  int code = 0;  // The exit code, or minus the signal that killed the process.
  std::string out;
  std::string err;
};

struct ChildOptions {
  std::string input;        // Standard input, unless `in_fd` is given.
  int in_fd = -1;           // Borrowed.
  int out_fd = -1;          // Borrowed. Without it, stdout is kept for the Outcome.
  std::string shell_setup;  // Such as "ulimit -f 1".
};

// The built program, running offline with `folder` as its home and working folder. It is killed if
// it outlives this object.
class Child {
 public:
  Child(const std::filesystem::path& folder, const std::vector<std::string>& arguments,
        const ChildOptions& options = {});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  void Signal(int signal) const;
  Outcome Wait();

 private:
  TempDir streams_;
  pid_t pid_ = 0;
};

}  // namespace longhaul::testing
