// Saved KV is a forest. A *run* is the consecutive stripes that one read added, in a few files, and
// its parent has the stripes before them. A text is a path of runs.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>

#include "cache/ledger.h"

namespace longhaul {

// What must be kept of some runs: by id, the stripe that it ends before, counted from the text's
// start.
using Pins = std::map<uint64_t, int64_t>;

struct RunName {
  // Of the run that a file belongs to, if it does.
  static std::optional<RunName> Parse(const std::filesystem::path& file);
  static RunName In(const std::filesystem::path& folder, uint64_t first, uint64_t id);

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
  bool filled = false;  // The last of those stripes has been written.
};

// As it is on the disk now. Nothing if it has no files.
std::optional<Run> Examine(const RunName& name);

// Shortens a run's files, or removes them if no stripe stays. What can't be done now is left.
void CutRun(const RunName& name, const LedgerHeader& header, int64_t stripes);
int64_t BytesAfterCut(const RunName& name, const LedgerHeader& header, int64_t stripes);

}  // namespace longhaul
