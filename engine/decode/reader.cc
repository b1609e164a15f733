#include "engine/decode/reader.h"

#include <fmt/core.h>

#include "engine/speculation/modes.h"
#include "io/check.h"
#include "io/checksum.h"

namespace longhaul {

Reader::Reader(Runtime& runtime, Reading& reading, const Plan& plan, bool resumes)
    : runtime_(runtime), reading_(reading) {
  const int64_t total = std::ssize(reading.tokens);
  LONGHAUL_CHECK(total % runtime.setup().rules.block_tokens == 0);
  if (resumes && plan.disk_bytes > 0 && total > 0 && reading.track.kv.tokens() == 0) Resume();
  reading.cached_tokens = reading.track.kv.tokens();
  if (total > 0) {
    runtime.reporter().Report({Progress::Stage::kRead, {}, reading.cached_tokens, total});
  }
  stopwatch_ = Stopwatch();
}

void Reader::Resume() {
  Reporter& reporter = runtime_.reporter();
  Sequence& kv = reading_.track.kv;
  const int64_t total = std::ssize(reading_.tokens);
  const uint64_t name =
      Checksum(std::as_bytes(std::span(reading_.tokens)), runtime_.KvFingerprint());
  kv.segment().set_file(
      runtime_.disk().OpenNamed(name, total / runtime_.setup().rules.block_tokens));
  while (kv.tokens() < total && kv.Recover()) {
    reporter.ThrowIfCancelled();
    runtime_.UpdateIndex(reading_.track);
    reporter.Report({Progress::Stage::kResume, {}, kv.tokens(), total});
  }
  if (kv.tokens() == 0) return;
  reporter.Report({Progress::Stage::kResume, {}, kv.tokens(), kv.tokens()});
  reporter.Notice(fmt::format("going on from an unfinished read, which had done {} of {} tokens",
                              kv.tokens(), total));
}

void Reader::AfterStep() {
  Track& track = reading_.track;
  runtime_.UpdateIndex(track);
  if (runtime_.cache().spills()) track.kv.segment().WriteBehind();
  runtime_.reporter().Report(
      {Progress::Stage::kRead, {}, track.kv.tokens(), std::ssize(reading_.tokens)});
}

void Reader::Finish() {
  runtime_.setup().device().Synchronize();
  reading_.tokens_per_s = stopwatch_.Rate(std::ssize(reading_.tokens) - reading_.cached_tokens);
  if (StripeFile* file = reading_.track.kv.segment().file()) file->set_finished();
  reading_.track.kv.Park();
  if (LooksUp(runtime_.setup().config.speculation))
    reading_.suffixes = SuffixIndex(reading_.tokens);
}

Reading ReadDocument(Runtime& runtime, std::span<const int32_t> tokens, const Plan& plan) {
  Reading reading = {{tokens.begin(), tokens.end()}, runtime.NewTrack()};
  Reader reader(runtime, reading, plan, true);
  runtime.Feed(reading.track, reader.rest(), Reach::kWindow, false,
               [&](int64_t /*position*/, int64_t /*rows*/) { reader.AfterStep(); });
  reader.Finish();
  return reading;
}

}  // namespace longhaul
