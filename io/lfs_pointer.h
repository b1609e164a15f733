#pragma once

#include <fmt/core.h>

#include <string_view>

#include "longhaul/error.h"

namespace longhaul {

// A clone made without Git LFS has a few lines of text in place of each large file. Throws if
// `start`, the first 64 bytes or more of the file called `name`, is such a text.
inline void RejectLfsPointer(std::string_view start, std::string_view name) {
  if (!start.starts_with("version https://git-lfs.github.com/spec/")) return;
  throw Error(ErrorCode::kBadInput,
              fmt::format("{} is a Git LFS pointer, not the file itself\n"
                          "  install git-lfs and run `git lfs pull` in its folder",
                          name));
}

}  // namespace longhaul
