// Finds the path through the saved runs that has the most of a text.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cache/geometry.h"
#include "cache/store_folder.h"
#include "cache/stripe_file.h"

namespace longhaul {

// The first `stripes` of a run.
struct RunPart {
  Saved saved;
  int64_t stripes = 0;
};

struct SavedPath {
  int64_t stripes() const;

  std::vector<RunPart> parts;  // They end at a checkpoint.
  int64_t common_stripes = 0;  // That any run has of the text, whatever their lanes.
};

// Only stripes count that have the lanes which `wanted` keeps. The caller holds the folder's lock.
SavedPath Trace(const StoreFolder& folder, const Geometry& geometry,
                std::span<const uint64_t> names, const CheckpointSchedule& wanted);

// The last one in a run's first stripes, as a stripe of the text. A run starts at one.
int64_t LastCheckpointOf(const LedgerHeader& run, int64_t stripes);

}  // namespace longhaul
