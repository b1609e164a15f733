// What a cache folder holds, in memory, so that a request costs the same however much that is.
//
// The folder is walked once. After that only the files that a FolderWatch names are looked at, so
// it follows every process. Locks are not in it: examine a run before cutting it.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "cache/run.h"
#include "io/folder_watch.h"

namespace longhaul {

class Inventory {
 public:
  static constexpr int64_t kBytesPerRun = 512;  // Of memory.

  using Time = std::filesystem::file_time_type;
  using Key = std::pair<uint64_t, uint64_t>;  // A run's id, and the name of its first stripe.

  struct Entry {
    int64_t bytes = 0;
    bool sound = false;  // Its header is. If not, the rest isn't set.
    uint64_t parent = 0;
    int64_t first_stripe = 0;
    int64_t stripes = 0;
    Time last_use;
    std::array<uint64_t, 2> tags = {};
  };

  // What runs can be looked up by: how their text opens, and where it came from.
  static uint64_t OpeningTag(const Label& label) { return label.opening; }
  static uint64_t SourceTag(const Label& label);

  explicit Inventory(const std::filesystem::path& dir);

  void CatchUp();

  RunName NameOf(Key key) const { return RunName::In(dir_ / "kv", key.second, key.first); }
  int64_t bytes() const { return run_bytes_ + other_bytes_; }

  std::map<Key, Entry> runs;
  std::set<std::pair<uint64_t, uint64_t>> by_first;  // Keys, the other way round.
  std::set<Key> unfilled;                            // With those that are damaged.
  // Of the sound ones.
  std::set<std::pair<Time, Key>> by_use;
  std::set<std::tuple<uint64_t, Time, Key>> by_tag;
  // By a run's id and a stripe of the text, how many of its children start there.
  std::map<std::pair<uint64_t, int64_t>, int64_t> branches;

 private:
  void Update(const RunName& name);
  void Forget(Key key);
  void Walk();

  std::filesystem::path dir_;
  FolderWatch watch_;
  bool current_ = false;  // No change has been taken from the watch and then lost.
  int64_t run_bytes_ = 0;
  int64_t other_bytes_ = 0;
};

}  // namespace longhaul
