// Hashes of everything that shapes the bits of what is saved. Files are found by them.
#pragma once

#include <cstdint>
#include <optional>

#include "engine/model/setup.h"

namespace longhaul {

// Of exact attention, and so of the copy heads' scores.
uint64_t ModelFingerprint(const Setup& setup, uint64_t weights_checksum);

// Of a document's KV, at any length.
uint64_t KvFingerprint(const Setup& setup, uint64_t weights_checksum);

// The checksum that the model's weights had when they last read a text into the cache folder. It
// lets a plan find saved KV without loading them, and serves for nothing else.
std::optional<uint64_t> RecallWeightsChecksum(const Setup& setup);
// The caller holds the folder's lock.
void NoteWeightsChecksum(const Setup& setup, uint64_t weights_checksum);

}  // namespace longhaul
