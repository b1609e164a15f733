#include "engine/decode/reader.h"

#include <fmt/core.h>

#include "engine/stopwatch.h"
#include "io/check.h"
#include "io/checksum.h"

namespace longhaul {

Reading ReadDocument(Runtime& runtime, std::span<const int32_t> tokens, const Plan& plan,
                     const Runtime::StepCallback& on_logits) {
  const int64_t block_tokens = runtime.setup().rules.block_tokens;
  const int64_t total = std::ssize(tokens);
  LONGHAUL_CHECK(total % block_tokens == 0);
  Reporter& reporter = runtime.reporter();
  Reading reading = {runtime.NewTrack()};
  Track& track = reading.track;
  if (total == 0) return reading;

  Segment& segment = track.kv.segment();
  const bool named = plan.disk_bytes > 0 && !on_logits;
  if (named) {
    const uint64_t name = Checksum(std::as_bytes(tokens), runtime.KvFingerprint());
    segment.set_file(runtime.disk().OpenNamed(name, total / block_tokens));
    while (track.kv.tokens() < total && track.kv.Recover()) {
      reporter.ThrowIfCancelled();
      runtime.UpdateIndex(track);
      reporter.Report({Progress::Stage::kResume, {}, track.kv.tokens(), total});
    }
    reading.resumed_tokens = track.kv.tokens();
    if (reading.resumed_tokens > 0) {
      reporter.Report(
          {Progress::Stage::kResume, {}, reading.resumed_tokens, reading.resumed_tokens});
      reporter.Notice(
          fmt::format("going on from an unfinished read, which had done {} of {} tokens",
                      reading.resumed_tokens, total));
    }
  }

  const Stopwatch stopwatch;
  reporter.Report({Progress::Stage::kRead, {}, reading.resumed_tokens, total});
  runtime.Feed(track, tokens.subspan(reading.resumed_tokens), Reach::kWindow, on_logits != nullptr,
               [&](int64_t position, int64_t rows) {
                 if (on_logits) on_logits(position, rows);
                 runtime.UpdateIndex(track);
                 if (runtime.cache().spills()) segment.WriteBehind();
                 reporter.Report({Progress::Stage::kRead, {}, position + rows, total});
               });
  runtime.setup().device().Synchronize();
  reading.tokens_per_s = stopwatch.Rate(total - reading.resumed_tokens);
  if (named) segment.file()->set_finished();
  track.kv.Park();
  return reading;
}

}  // namespace longhaul
