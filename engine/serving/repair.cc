#include "engine/serving/repair.h"

#include <fmt/core.h>

#include <utility>

namespace longhaul {

void Repair(Worker& worker, const Prefix& prefix) {
  const Setup& setup = worker.model().setup();
  const Geometry& geometry = setup.geometry;
  const Buffer record(setup.host(), geometry.record_bytes(), "checking saved KV");
  Reporter& reporter = worker.model().reporter();
  const int64_t total = prefix.seq.kv.tokens();
  int64_t repaired = 0;
  KeyIndex index;  // As far as the last repair took it.
  for (const auto& [file, first, end] : SavedRanges(prefix)) {
    for (int64_t stripe = first; stripe < end; ++stripe) {
      const int64_t position = stripe * geometry.block_tokens;
      reporter.ThrowIfCancelled();
      reporter.Report({Progress::Stage::kResume, {}, position, total});
      if (file->IsIntact(stripe - first, record.bytes())) continue;
      Sequence seq = prefix.seq.Fork(stripe);
      if (index.blocks() > seq.index.blocks()) std::swap(seq.index, index);
      worker.Rejoin(seq, prefix.tokens);
      worker.Feed(seq, std::span(prefix.tokens).subspan(position, geometry.block_tokens),
                  AttentionMode::kWindow, false);
      for (int64_t lane = 0; lane < geometry.lanes; ++lane) {
        setup.device().CopyOut(record.data() + lane * geometry.slot_bytes(),
                               seq.kv.Data(stripe, lane), geometry.block_bytes);
      }
      file->Rewrite(stripe - first, record.bytes());
      index = std::move(seq.index);
      repaired += geometry.block_tokens;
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
