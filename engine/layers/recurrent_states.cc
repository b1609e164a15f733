#include "engine/layers/recurrent_states.h"

#include <utility>
#include <vector>

#include "io/check.h"

namespace longhaul {
namespace {

std::vector<Buffer> AllocateState(std::span<const Partition> partitions, const Geometry& geometry) {
  std::vector<Buffer> parts;
  for (const Partition& partition : partitions)
    parts.emplace_back(*partition.device, StateBufferBytes(partition, geometry),
                       "a recurrent state");
  return parts;
}

std::vector<Buffer> LoadState(std::span<const Partition> partitions, const BlockTable& kv) {
  const Geometry& geometry = kv.cache().geometry();
  std::vector<Buffer> parts = AllocateState(partitions, geometry);
  Device& last = *partitions.back().device;
  const Buffer& whole = parts.back();
  last.Zero(whole.bytes().subspan(kv.tokens() > 0 ? geometry.state_bytes : 0));
  if (kv.tokens() > 0) kv.LoadState(last, whole.data());
  for (const Partition& partition : partitions.first(partitions.size() - 1)) {
    partition.device->link()->Pull(parts[partition.index].data(), *last.link(),
                                   whole.data() + partition.state_offset, partition.state_bytes);
  }
  return parts;
}

}  // namespace

int64_t StateBufferBytes(const Partition& partition, const Geometry& geometry) {
  return partition.is_last ? geometry.state_blocks() * geometry.block_bytes : partition.state_bytes;
}

float* StateOf(const Partition& partition, const Span& span) {
  const RecurrentState& state = span.seq->state;
  const Buffer& part = (span.provisional ? state.provisional : state.settled)[partition.index];
  return reinterpret_cast<float*>(part.data() + (partition.is_last ? partition.state_offset : 0));
}

void ReadyStates(std::span<const Partition> partitions, std::span<const Span> spans) {
  for (const Span& span : spans) {
    const BlockTable& kv = span.seq->kv;
    const Geometry& geometry = kv.cache().geometry();
    if (geometry.state_bytes == 0) return;
    RecurrentState& state = span.seq->state;
    const bool all_final = kv.tokens() == kv.final_tokens();
    LONGHAUL_CHECK(!state.torn && (span.provisional || all_final));
    if (state.settled.empty()) state.settled = LoadState(partitions, kv);
    if (span.provisional && all_final) {
      if (state.provisional.empty()) state.provisional = AllocateState(partitions, geometry);
      for (const Partition& partition : partitions) {
        const Buffer& settled = state.settled[partition.index];
        partition.device->Copy(state.provisional[partition.index].data(), settled.data(),
                               settled.size());
      }
    }
    state.torn = !span.provisional;
  }
}

void KeepStates(std::span<const Partition> partitions, std::span<const Span> spans) {
  for (const Span& span : spans) {
    Sequence& seq = *span.seq;
    if (seq.kv.WantsState())
      seq.kv.StoreState(*partitions.back().device, GatherState(partitions, seq.state));
    seq.state.torn = false;
  }
}

const std::byte* GatherState(std::span<const Partition> partitions, const RecurrentState& state) {
  std::byte* whole = state.settled.back().data();
  for (const Partition& partition : partitions.first(partitions.size() - 1)) {
    partitions.back().device->link()->Pull(
        whole + partition.state_offset, *partition.device->link(),
        state.settled[partition.index].data(), partition.state_bytes);
  }
  return whole;
}

}  // namespace longhaul
