#include "engine/serving/repair.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/layers/recurrent_states.h"

namespace longhaul {
namespace {

// Makes stripes of a prefix again, in rising order, each from the checkpoint before it.
class Replay {
 public:
  Replay(Worker& worker, const Prefix& prefix)
      : worker_(worker), setup_(worker.model().setup()), prefix_(prefix) {}

  // Writes the blocks that `layout` keeps, in a row.
  void Make(int64_t stripe, const KvLayout& layout, std::byte* record) {
    const Geometry& geometry = setup_.geometry;
    const int64_t checkpoint = prefix_.seq.kv.LastCheckpoint(stripe);
    if (!seq_ || checkpoint >= seq_->kv.sealed_stripes()) StartAt(checkpoint);
    const auto tokens = std::span(prefix_.tokens).first((stripe + 1) * geometry.block_tokens);
    worker_.Feed(*seq_, tokens.subspan(seq_->kv.tokens()), prefix_.mode, false);
    for (const Partition& partition : setup_.partitions) {
      for (int64_t lane = partition.first_lane; lane < partition.end_lane; ++lane) {
        if (!layout.Keeps(stripe, lane)) continue;
        partition.device->CopyOut(record + layout.PlaceOf(stripe, lane) * geometry.slot_bytes(),
                                  seq_->kv.Data(stripe, lane), geometry.block_bytes);
      }
    }
    if (!layout.schedule.HasState(stripe)) return;
    const std::byte* state = GatherState(setup_.partitions, seq_->state);
    for (int64_t i = 0; i < geometry.state_blocks(); ++i) {
      setup_.device().CopyOut(record + (geometry.lanes + i) * geometry.slot_bytes(),
                              state + i * geometry.state_piece_bytes(), geometry.block_bytes);
    }
  }

 private:
  void StartAt(int64_t stripe) {
    const AttentionPolicy& policy = setup_.policy;
    KeyIndex index = seq_ ? std::move(seq_->index) : KeyIndex();
    seq_.reset();
    // A replay may be long, and past exact attention it needs nothing that has left its window.
    const int64_t kept = std::max(policy.retention.sink_stripes,
                                  policy.ExactEnd(prefix_.mode) / policy.block_tokens + 1);
    seq_.emplace(prefix_.seq.Fork(stripe, policy.first_chunk
                                              ? KvLayout()
                                              : KvLayout::WindowOnly(setup_.geometry.lanes, kept)));
    if (index.blocks() > seq_->index.blocks()) seq_->index = std::move(index);
    worker_.Rejoin(*seq_, prefix_.tokens);
  }

  Worker& worker_;
  const Setup& setup_;
  const Prefix& prefix_;
  std::optional<Sequence> seq_;
};

}  // namespace

void Repair(Worker& worker, const Prefix& prefix) {
  const Setup& setup = worker.model().setup();
  const int64_t block_tokens = setup.policy.block_tokens;
  const Buffer record(setup.host(), setup.geometry.most_record_bytes(), "checking saved KV");
  Reporter& reporter = worker.model().reporter();
  const int64_t total = prefix.seq.kv.tokens();
  int64_t repaired = 0;
  Replay replay(worker, prefix);
  for (const auto& [file, first, end] : SavedRanges(prefix)) {
    for (int64_t stripe = first; stripe < end; ++stripe) {
      reporter.ThrowIfCancelled();
      reporter.Report({Progress::Stage::kResume, {}, stripe * block_tokens, total});
      if (file->IsIntact(stripe - first, record.bytes())) continue;
      replay.Make(stripe, file->layout(), record.data());
      file->Rewrite(stripe - first, record.bytes());
      repaired += block_tokens;
    }
  }
  prefix.checked = true;
  reporter.Report({Progress::Stage::kResume, {}, total, total});
  if (repaired == 0) return;
  reporter.Notice(
      fmt::format("the saved KV of {} tokens in {} was damaged, and they were read again", repaired,
                  setup.cache_dir.string()));
}

}  // namespace longhaul
