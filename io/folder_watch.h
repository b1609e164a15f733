#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <vector>

#include "io/file.h"

namespace longhaul {

// Tells which entries of some folders any process has made, changed or removed, through inotify.
// The folders need not exist.
class FolderWatch {
 public:
  explicit FolderWatch(std::vector<std::filesystem::path> folders);

  // Those since the last call. Nothing if they aren't known: at first, when a folder has come or
  // gone, after more changes than the kernel holds, or where it can't see them, as on NFS.
  std::optional<std::set<std::filesystem::path>> TakeChanges();

 private:
  // False unless all is watched as it was before.
  bool Renew();

  std::vector<std::filesystem::path> folders_;
  std::vector<int> watches_;  // By folder.
  std::optional<File> events_;
};

}  // namespace longhaul
