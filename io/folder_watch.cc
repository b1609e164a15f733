#include "io/folder_watch.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "io/system.h"

namespace longhaul {
namespace {

constexpr int kAbsent = -1;
constexpr int kUnknown = -2;

}  // namespace

FolderWatch::FolderWatch(std::vector<std::filesystem::path> folders)
    : folders_(std::move(folders)), watches_(folders_.size(), kUnknown) {}

// Adding a watch again gives the same number, for as long as the path leads to the same folder.
bool FolderWatch::Renew() {
  if (!events_) {
    const int descriptor = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (descriptor < 0) return false;
    events_.emplace(descriptor, "inotify");
  }
  bool same = true;
  for (size_t i = 0; i < folders_.size(); ++i) {
    int watch = inotify_add_watch(events_->descriptor(), folders_[i].c_str(),
                                  IN_CREATE | IN_DELETE | IN_MODIFY | IN_ATTRIB | IN_MOVE);
    if (watch < 0) watch = errno == ENOENT ? kAbsent : kUnknown;
    if (watch >= 0 && watch != watches_[i] && !IsLocalDisk(folders_[i])) watch = kUnknown;
    same = std::exchange(watches_[i], watch) == watch && watch != kUnknown && same;
  }
  return same;
}

std::optional<std::set<std::filesystem::path>> FolderWatch::TakeChanges() {
  bool known = Renew();
  std::set<std::filesystem::path> changes;
  alignas(inotify_event) std::array<char, 16 << 10> buffer;
  for (ssize_t bytes = 0;
       events_ && (bytes = read(events_->descriptor(), buffer.data(), buffer.size())) > 0;) {
    for (const char* at = buffer.data(); at < buffer.data() + bytes;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(at);
      at += sizeof event + event.len;
      known = known && (event.mask & IN_Q_OVERFLOW) == 0;
      const size_t folder = std::ranges::find(watches_, event.wd) - watches_.begin();
      if (known && event.len > 0 && folder < folders_.size()) {
        changes.insert(folders_[folder] / event.name);
      }
    }
  }
  if (!known) return std::nullopt;
  return changes;
}

}  // namespace longhaul
