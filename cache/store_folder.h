// The cache folder as a whole, for any model: its version, its lock, its files, and which go first.
//
// Saved KV is a forest. A *run* is the consecutive stripes that one read added, in a few files, and
// its parent has the stripes before them. A text is a path of runs.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cache/ledger.h"
#include "io/file.h"

namespace longhaul {

// What must be kept of some runs: by id, the stripe that it ends before, counted from the text's
// start.
using Pins = std::map<uint64_t, int64_t>;

struct RunName {
  uint64_t first = 0;  // The name of its first stripe.
  uint64_t id = 0;
  std::filesystem::path stem;

  std::filesystem::path kv() const { return stem.string() + ".kv"; }
  std::filesystem::path ledger() const { return stem.string() + ".ledger"; }
  std::filesystem::path index() const { return stem.string() + ".index"; }
  std::filesystem::path search() const { return stem.string() + ".search"; }
  std::array<std::filesystem::path, 4> files() const { return {ledger(), kv(), index(), search()}; }
};

struct Run {
  RunName name;
  std::optional<LedgerHeader> header;  // Nothing if it is damaged.
  int64_t stripes = 0;                 // That it has room for.
  int64_t bytes = 0;
  int64_t used_stripes = 0;  // By those who have it open, or Ledger::kUnbounded.
  std::filesystem::file_time_type last_use;
};

class StoreFolder {
 public:
  explicit StoreFolder(std::filesystem::path dir) : dir_(std::move(dir)) {}

  // Refuses a folder of another format.
  void CheckVersion() const;

  // Creates the folder if need be, and waits for its lock. Hold it to open, add or remove anything.
  File Lock() const;

  const std::filesystem::path& dir() const { return dir_; }
  std::filesystem::path kv_dir() const { return dir_ / "kv"; }
  // Of all that Longhaul keeps there.
  int64_t Bytes() const;

  std::vector<RunName> Names() const;
  RunName NewName(uint64_t first) const;
  // The least recently used first.
  std::vector<Run> Runs() const;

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
  std::filesystem::path dir_;
};

// Shortens a run's files, or removes them if no stripe stays. What can't be done now is left.
void CutRun(const RunName& name, const LedgerHeader& header, int64_t stripes);

}  // namespace longhaul
