// Hashes of everything that shapes the bits of what is saved. Files are found by them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "cache/disk_store.h"
#include "engine/model/setup.h"

namespace longhaul {

// Of exact attention, and so of the copy heads' scores.
uint64_t ModelFingerprint(const Setup& setup, uint64_t weights_checksum);

// The names of the stripes that a prefill in this mode makes. Both modes give the same ones as far
// as exact_tokens, since their KV is the same.
std::vector<uint64_t> NameKv(const Setup& setup, uint64_t weights_checksum,
                             std::span<const int32_t> tokens, AttentionMode mode);

// Whether a text that could be exact throughout has to stay as a store of version 1 has it, which
// is with windows past exact_tokens.
bool KeepsWindows(const Setup& setup, uint64_t weights_checksum, const DiskStore& disk,
                  std::span<const int32_t> tokens);

// The checksum that the model's weights had when they last read a text into the cache folder. It
// lets a plan find saved KV without loading them, and serves for nothing else.
std::optional<uint64_t> RecallWeightsChecksum(const Setup& setup);
// The caller holds the folder's lock.
void NoteWeightsChecksum(const Setup& setup, uint64_t weights_checksum);

}  // namespace longhaul
