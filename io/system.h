// What this process may use of the machine. A `root` lets tests supply their own /proc and /sys.
#pragma once

#include <cstdint>
#include <filesystem>

namespace longhaul {

// The cores in the affinity mask, or the cgroup's CPU quota rounded up if that is less. At least 1.
int UsableCores(const std::filesystem::path& root = "/");

// What this process may still take: the least of the host's available memory, each enclosing
// cgroup's limit less its usage that can't be reclaimed, and `ulimit -v` and `-d` less their use.
int64_t AvailableMemoryBytes(const std::filesystem::path& root = "/");

int64_t ResidentBytes();
int64_t PeakResidentBytes();

// These describe the file system that holds `path`, or would hold it if it were created.
int64_t FreeDiskBytes(const std::filesystem::path& path);
bool IsRamBacked(const std::filesystem::path& path);
// Whether it is of a kind that only this machine can change.
bool IsLocalDisk(const std::filesystem::path& path);

// Whether one is on the PCI bus, with a driver or without.
bool HasNvidiaCard(const std::filesystem::path& root = "/");

// $XDG_CACHE_HOME, or else ~/.cache.
std::filesystem::path UserCacheDir();

// Replaces a leading "~" or "~user" as a shell does.
std::filesystem::path ExpandUser(const std::filesystem::path& path);

}  // namespace longhaul
