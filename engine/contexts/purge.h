#pragma once

#include <cstdint>

#include "cache/store_folder.h"

namespace longhaul {

// Takes a text off the disk: the KV and the indexes of every text with that `opening`, under any
// model and settings, but for what `now` pins. False if more has to stay, for another name or for a
// process that is using it. The caller holds the folder's lock.
bool Purge(const StoreFolder& folder, uint64_t opening, const Pins& now);

}  // namespace longhaul
