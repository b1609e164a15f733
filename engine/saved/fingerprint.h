// Hashes of everything that shapes the bits of what is saved. Files are found by them.
#pragma once

#include <cstdint>

#include "engine/model/setup.h"

namespace longhaul {

// Of exact attention, and so of the copy heads' scores.
uint64_t ModelFingerprint(const Setup& setup, uint64_t weights_checksum);

// Of a document's KV, at any length.
uint64_t KvFingerprint(const Setup& setup, uint64_t weights_checksum);

}  // namespace longhaul
