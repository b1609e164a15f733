#pragma once

#include <cstdint>

#include "cache/store_folder.h"

namespace longhaul {

// Takes a name's old text off the disk: what `old` pinned and `now` doesn't, the unnamed texts that
// go on from there, and the indexes that tell of any of it. Gives how many runs have to stay, for
// another name or for a process that is using them. The caller holds the folder's lock, and the
// name has been written.
int64_t Purge(const StoreFolder& folder, const Pins& old, const Pins& now);

}  // namespace longhaul
