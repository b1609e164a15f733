#pragma once

#include <string>

namespace longhaul {

struct Version {
  std::string number;     // Such as "0.1.0".
  std::string commit;     // With "-dirty" for uncommitted changes, or "unknown" outside git.
  std::string back_ends;  // Those that were compiled, whatever this machine can run.
};

// Of the library that is running.
Version GetVersion();

}  // namespace longhaul
