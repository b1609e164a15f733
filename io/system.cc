#include "io/system.h"

#include <fmt/core.h>
#include <linux/magic.h>
#include <pwd.h>
#include <sched.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"
#include "io/strings.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kKib = 1024;

// The kernel's files come and go with its version and configuration: a missing one sets no limit.
std::string ReadOrEmpty(const fs::path& path) {
  try {
    return ReadFile(path);
  } catch (const Error&) {
    return {};
  }
}

bool ListHas(std::string_view comma_list, std::string_view item) {
  const std::vector<std::string_view> items = SplitAt(comma_list, ',');
  return std::find(items.begin(), items.end(), item) != items.end();
}

// Nullopt for each of the kernel's ways to say that there is no limit: "max", "unlimited" and -1.
std::optional<int64_t> Number(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  int64_t value = 0;
  const std::errc error = std::from_chars(text.data(), text.data() + text.size(), value).ec;
  if (error != std::errc() || value < 0) return std::nullopt;
  return value;
}

// The number on the line that starts with `label`.
std::optional<int64_t> Field(std::string_view text, std::string_view label) {
  for (const std::string_view line : SplitAt(text, '\n')) {
    if (line.starts_with(label)) return Number(line.substr(label.size()));
  }
  return std::nullopt;
}

// The folders of this process's cgroup and its visible ancestors, in both versions' hierarchies.
std::vector<fs::path> CgroupFolders(const fs::path& root, std::string_view controller) {
  const std::string groups = ReadOrEmpty(root / "proc/self/cgroup");
  const std::string mounts = ReadOrEmpty(root / "proc/self/mountinfo");
  std::vector<fs::path> folders;
  for (const std::string_view group : SplitAt(groups, '\n')) {
    // id:controllers:path, where version 2 lists no controllers.
    const std::vector<std::string_view> fields = SplitAt(group, ':');
    if (fields.size() < 3) continue;
    const bool is_v2 = fields[1].empty();
    if (!is_v2 && !ListHas(fields[1], controller)) continue;
    const fs::path path = group.substr(fields[0].size() + fields[1].size() + 2);

    for (const std::string_view mount : SplitAt(mounts, '\n')) {
      // id parent device root mount-point options ... - type source super-options
      const std::vector<std::string_view> words = SplitAt(mount, ' ');
      if (words.size() < 10 || words[words.size() - 3] != (is_v2 ? "cgroup2" : "cgroup")) continue;
      if (!is_v2 && !ListHas(words.back(), controller)) continue;
      // In a container, the mount shows only the part of the hierarchy below its own root.
      fs::path folder = root / fs::path(words[4]).relative_path();
      folders.push_back(folder);
      for (const fs::path& part : path.lexically_relative(words[3])) {
        if (part == "." || part == "..") break;
        folders.push_back(folder /= part);
      }
    }
  }
  return folders;
}

struct MemoryFiles {
  const char* limit;
  const char* usage;
  const char* active_cache;
  const char* inactive_cache;
};

// Past memory.high a process isn't killed, but is slowed almost to a stop.
constexpr std::array<MemoryFiles, 3> kMemoryFiles = {{
    {"memory.max", "memory.current", "active_file ", "inactive_file "},
    {"memory.high", "memory.current", "active_file ", "inactive_file "},
    {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file ",
     "total_inactive_file "},
}};

std::optional<int64_t> CgroupRoomBytes(const fs::path& folder, const MemoryFiles& files) {
  const std::optional<int64_t> limit = Number(ReadOrEmpty(folder / files.limit));
  if (!limit) return std::nullopt;
  const std::string stat = ReadOrEmpty(folder / "memory.stat");
  const int64_t reclaimable =
      Field(stat, files.active_cache).value_or(0) + Field(stat, files.inactive_cache).value_or(0);
  const int64_t usage = Number(ReadOrEmpty(folder / files.usage)).value_or(0);
  return *limit - std::max<int64_t>(0, usage - reclaimable);
}

std::optional<int64_t> CgroupCores(const fs::path& folder) {
  // Version 2 has "quota period" in one file, and version 1 has a file for each.
  const std::string both = ReadOrEmpty(folder / "cpu.max");
  const std::optional<int64_t> quota =
      Number(both.empty() ? ReadOrEmpty(folder / "cpu.cfs_quota_us") : both);
  const std::optional<int64_t> period = Number(
      both.empty() ? ReadOrEmpty(folder / "cpu.cfs_period_us") : both.substr(both.find(' ') + 1));
  if (!quota || !period || *period == 0) return std::nullopt;
  return (*quota + *period - 1) / *period;
}

int64_t AffinityCores() {
  std::array<cpu_set_t, 8> mask{};  // Room for 8,192 cores, the most that Linux supports.
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) return sysconf(_SC_NPROCESSORS_ONLN);
  return CPU_COUNT_S(sizeof mask, mask.data());
}

int64_t StatusBytes(const fs::path& root, std::string_view label) {
  return Field(ReadOrEmpty(root / "proc/self/status"), label).value_or(0) * kKib;
}

struct statfs FileSystemOf(const fs::path& path) {
  for (fs::path nearest = path;; nearest = nearest.parent_path()) {
    struct statfs info {};
    if (statfs(nearest.empty() ? "." : nearest.c_str(), &info) == 0) return info;
    if (errno != ENOENT || !nearest.has_relative_path()) throw FileError(errno, "examine", path);
  }
}

// Of the current user if `user` is empty.
fs::path HomeOf(const std::string& user) {
  const char* home = std::getenv("HOME");
  if (user.empty() && home != nullptr && *home != '\0') return home;
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> strings(16 * kKib);
  if (user.empty()) {
    getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  } else {
    getpwnam_r(user.c_str(), &entry, strings.data(), strings.size(), &found);
  }
  if (found != nullptr) return found->pw_dir;
  throw Error(ErrorCode::kBadInput,
              user.empty() ? "cannot find the home folder; set HOME"
                           : fmt::format("cannot expand ~{}: there is no such user", user));
}

}  // namespace

int UsableCores(const fs::path& root) {
  int64_t cores = AffinityCores();
  for (const fs::path& folder : CgroupFolders(root, "cpu")) {
    cores = std::min(cores, CgroupCores(folder).value_or(cores));
  }
  return static_cast<int>(std::max<int64_t>(1, cores));
}

int64_t AvailableMemoryBytes(const fs::path& root) {
  const std::optional<int64_t> host = Field(ReadOrEmpty(root / "proc/meminfo"), "MemAvailable:");
  int64_t room = host ? *host * kKib : sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& folder : CgroupFolders(root, "memory")) {
    for (const MemoryFiles& files : kMemoryFiles) {
      room = std::min(room, CgroupRoomBytes(folder, files).value_or(room));
    }
  }
  const std::string limits = ReadOrEmpty(root / "proc/self/limits");
  if (const std::optional<int64_t> limit = Field(limits, "Max address space")) {
    room = std::min(room, *limit - StatusBytes(root, "VmSize:"));
  }
  if (const std::optional<int64_t> limit = Field(limits, "Max data size")) {
    room = std::min(room, *limit - StatusBytes(root, "VmData:"));
  }
  return std::max<int64_t>(0, room);
}

int64_t ResidentBytes() { return StatusBytes("/", "VmRSS:"); }

int64_t PeakResidentBytes() { return StatusBytes("/", "VmHWM:"); }

int64_t FreeDiskBytes(const fs::path& path) {
  const struct statfs info = FileSystemOf(path);
  return static_cast<int64_t>(info.f_bavail) * info.f_frsize;
}

bool IsRamBacked(const fs::path& path) {
  const auto type = FileSystemOf(path).f_type;
  return type == TMPFS_MAGIC || type == RAMFS_MAGIC;
}

bool IsLocalDisk(const fs::path& path) {
  constexpr int64_t kZfs = 0x2FC12FC1;
  constexpr int64_t kBcachefs = 0xCA451A4E;
  constexpr std::array<int64_t, 8> kLocal = {EXT4_SUPER_MAGIC,
                                             XFS_SUPER_MAGIC,
                                             BTRFS_SUPER_MAGIC,
                                             F2FS_SUPER_MAGIC,
                                             OVERLAYFS_SUPER_MAGIC,
                                             TMPFS_MAGIC,
                                             kZfs,
                                             kBcachefs};
  return std::ranges::count(kLocal, FileSystemOf(path).f_type) > 0;
}

bool HasNvidiaCard(const fs::path& root) {
  std::error_code error;
  for (fs::directory_iterator it(root / "sys/bus/pci/devices", error), end; !error && it != end;
       it.increment(error)) {
    // Class 3 is a display controller.
    if (ReadOrEmpty(it->path() / "vendor").starts_with("0x10de") &&
        ReadOrEmpty(it->path() / "class").starts_with("0x03")) {
      return true;
    }
  }
  return fs::exists(root / "dev/nvidiactl", error);
}

fs::path UserCacheDir() {
  // The XDG specification has a relative path ignored.
  const char* chosen = std::getenv("XDG_CACHE_HOME");
  return chosen != nullptr && *chosen == '/' ? fs::path(chosen) : HomeOf("") / ".cache";
}

fs::path ExpandUser(const fs::path& path) {
  const std::string& text = path.native();
  if (!text.starts_with('~')) return path;
  const size_t slash = std::min(text.find('/'), text.size());
  return HomeOf(text.substr(1, slash - 1)).native() + text.substr(slash);
}

}  // namespace longhaul
