// Where a sequence's recurrent state lies, and how it gets to and from a checkpoint.
//
// Each partition has its own layers' part. The last has room for the whole, cut into blocks, since
// checkpoints are in its cache. The other parts pass through that room.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cache/geometry.h"
#include "cache/partition.h"
#include "engine/attention/batch_layout.h"

namespace longhaul {

// Of a partition's buffer for one state.
int64_t StateBufferBytes(const Partition& partition, const Geometry& geometry);
// The part that a span's tokens change, once it is ready.
float* StateOf(const Partition& partition, const Span& span);

// Around a step. The first loads the states that are not yet in memory. The second keeps those that
// have come to a checkpoint, once their tokens are appended.
void ReadyStates(std::span<const Partition> partitions, std::span<const Span> spans);
void KeepStates(std::span<const Partition> partitions, std::span<const Span> spans);

// Gives the whole of a settled state, on the last partition's device.
const std::byte* GatherState(std::span<const Partition> partitions, const RecurrentState& state);

}  // namespace longhaul
