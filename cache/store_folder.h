// The cache folder as a whole, for any model: its version, its lock, its runs, and which go first.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cache/run.h"
#include "io/file.h"

namespace longhaul {

// Any thread may use it. Only its first use walks the folder.
class StoreFolder {
 public:
  explicit StoreFolder(std::filesystem::path dir);
  ~StoreFolder();

  // Refuses a folder of a later format.
  void CheckVersion() const;

  // Creates the folder if need be, and waits for its lock. Hold it to open, add or remove anything.
  // A store that is read-only can be locked too.
  File Lock() const;
  // Marks it as of the latest format, which has to come before its first new run. Under the lock.
  void Upgrade() const;
  // Throws, with the reason, if the folder is there and can't be added to.
  void RequireWritable() const;

  const std::filesystem::path& dir() const { return dir_; }
  std::filesystem::path kv_dir() const { return dir_ / "kv"; }
  // Of all that Longhaul keeps there.
  int64_t Bytes() const;
  // What knowing of its runs takes, as of the last look.
  int64_t MemoryBytes() const;

  RunName NewName(uint64_t first) const;
  // Every run, from the disk, and the least recently used first.
  std::vector<Run> Runs() const;
  // Those that start with a stripe of one of these names, each with that name's place.
  std::vector<std::pair<int64_t, RunName>> RunsStartingIn(std::span<const uint64_t> names) const;
  // The last to be used of those whose label has the same opening, or the same model and source.
  std::optional<Run> LatestWithOpening(const Label& label) const;
  std::optional<Run> LatestWithSource(const Label& label) const;
  // Whether each of those runs is there, and is long enough.
  bool Has(const Pins& pins) const;

  // Frees what crashes and damage have left: runs that hold nothing, and room that was never
  // filled.
  void Tidy() const;

  struct Cuts {
    std::vector<std::pair<Run, int64_t>> runs;  // Each with the stripes that stay.
    int64_t bytes_left = 0;
  };
  // Chooses cuts until the folder has at most `bytes`, or nothing more can go. The least recently
  // used runs go first, each as far back as a pin, a user or a child needs it. Only those that
  // `may_cut` allows are touched.
  Cuts PlanCuts(int64_t bytes, const Pins& pins,
                const std::function<bool(const Run&)>& may_cut = {}) const;
  static void Apply(const Cuts& cuts);

 private:
  struct Known;
  class Look;

  std::optional<Run> Latest(uint64_t tag) const;

  std::filesystem::path dir_;
  std::unique_ptr<Known> known_;
};

}  // namespace longhaul
