#include "engine/decode/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/speculation/modes.h"
#include "io/check.h"
#include "io/units.h"

namespace longhaul {
namespace {

// Calls visit(file, first, end) for the stripes that each run of the store has of a sequence.
template <typename Visit>
void ForEachRun(const Sequence& kv, const Visit& visit) {
  for (int64_t first = 0; first < kv.sealed_stripes(); first = kv.SegmentEnd(first)) {
    StripeFile* file = kv.Block(first, 0).segment->file();
    if (file == nullptr || file->saved() == nullptr) continue;
    visit(*file, first, std::min(kv.SegmentEnd(first), first + file->stripes()));
  }
}

void ReadRest(Runtime& runtime, Reading& reading, Reader& reader) {
  try {
    runtime.Feed(reading.track, reader.rest(), Reach::kWindow, false,
                 [&](int64_t /*position*/, int64_t /*rows*/) { reader.AfterStep(); });
  } catch (const Error& error) {
    StripeFile* file = reading.track.kv.segment().file();
    if (error.code() == ErrorCode::kCancelled && file != nullptr && file->saved() != nullptr) {
      runtime.reporter().Notice("what was read is saved, and the next read goes on from there");
    }
    throw;
  }
  reader.Finish();
}

}  // namespace

int64_t TokensToShare(const Rules& rules, const Reading& source, int64_t tokens) {
  constexpr size_t kMostSegments = 16;
  const int64_t stripes = tokens / rules.block_tokens;
  std::vector<int64_t> starts;
  for (int64_t at = 0; at < stripes; at = source.track.kv.SegmentEnd(at)) starts.push_back(at);
  if (starts.size() < kMostSegments) return tokens;
  // One joins in unless it is over twice as long as all after it, so few tokens are read often.
  size_t first = starts.size() - 1;
  while (first > 0 && starts[first] - starts[first - 1] <= 2 * (stripes - starts[first])) --first;
  return starts[first] * rules.block_tokens;
}

Reader::Reader(Runtime& runtime, Reading& reading, const Plan& plan,
               const std::optional<Saving>& saving)
    : runtime_(runtime), reading_(reading) {
  const int64_t total = std::ssize(reading.tokens);
  LONGHAUL_CHECK(total % runtime.setup().rules.block_tokens == 0);
  if (saving && !rest().empty()) Open(plan, *saving);
  reading.cached_tokens = reading.track.kv.tokens();
  if (!rest().empty()) {
    runtime.Rejoin(reading.track, reading.tokens);
    runtime.reporter().Report({Progress::Stage::kRead, {}, reading.cached_tokens, total});
  }
  stopwatch_ = Stopwatch();
}

void Reader::Open(const Plan& plan, const Saving& saving) {
  Sequence& kv = reading_.track.kv;
  names_ = runtime_.NameStripes(reading_.tokens);
  SaveRequest request = {names_, saving.label, {}, saving.spare_bytes};
  if (runtime_.host_cache().spills()) {
    // The question and its answer may spill too.
    const Geometry& geometry = runtime_.setup().geometry;
    const int64_t planned = plan.kv_bytes / (geometry.lanes * geometry.block_bytes);
    request.spare_bytes +=
        std::max<int64_t>(0, planned - std::ssize(names_)) * geometry.record_bytes();
  }
  if (const IndexLayout* layout = runtime_.index_layout()) {
    index_.emplace(*layout, names_);
    request.index_bytes = [layout](int64_t stripes) {
      return SavedIndex::FileBytes(layout->statistics_bytes(), layout->page_bytes, stripes);
    };
  }
  DiskStore& disk = runtime_.disk();
  saves_unnamed_ = saving.adds && !saving.named;
  if (kv.tokens() == 0) {
    for (auto& file : saving.adds ? disk.Open(request) : disk.OpenSaved(names_)) {
      kv.Adopt(std::move(file));
    }
  } else if (auto file = saving.adds ? disk.OpenBranch(request, kv.sealed_stripes()) : nullptr) {
    kv.Adopt(std::move(file));
  }
  if (saving.adds && !rest().empty()) runtime_.NoteWeights();
  if (saving.mends) Mend(runtime_, reading_);

  Progress progress = {.stage = Progress::Stage::kResume, .total = kv.tokens()};
  for (; AddIndexPage();
       progress.done = reading_.track.index.blocks() * runtime_.setup().rules.block_tokens) {
    runtime_.reporter().ThrowIfCancelled();
    runtime_.reporter().Report(progress);
  }
  if (std::exchange(progress.done, progress.total) > 0) runtime_.reporter().Report(progress);
}

bool Reader::AddIndexPage() {
  return index_ && index_->AddPage(reading_.track.index, reading_.track.kv);
}

void Reader::AfterStep() {
  Track& track = reading_.track;
  while (AddIndexPage()) {
  }
  runtime_.UpdateIndex(track);
  if (runtime_.cache().spills() || track.kv.segment().file() != nullptr) {
    track.kv.segment().WriteBehind();
  }
  runtime_.reporter().Report(
      {Progress::Stage::kRead, {}, track.kv.tokens(), std::ssize(reading_.tokens)});
}

void Reader::Finish() {
  Track& track = reading_.track;
  runtime_.UpdateIndex(track);
  track.kv.segment().Flush();
  runtime_.setup().device().Synchronize();
  reading_.tokens_per_s = stopwatch_.Rate(std::ssize(reading_.tokens) - reading_.cached_tokens);
  track.kv.Park();
  if (LooksUp(runtime_.setup().config.speculation))
    reading_.suffixes = SuffixIndex(reading_.tokens, reading_.suffixes);
  if (saves_unnamed_) NoticeLargeSave();
}

void Reader::NoticeLargeSave() const {
  constexpr int64_t kLargeBytes = 100 << 20;
  const Geometry& geometry = runtime_.setup().geometry;
  const int64_t bytes = (std::ssize(reading_.tokens) - reading_.cached_tokens) /
                        geometry.block_tokens * geometry.record_bytes();
  if (bytes < kLargeBytes || !IsSaved(reading_, std::ssize(reading_.tokens))) return;
  runtime_.reporter().Notice(fmt::format(
      "{} of KV was saved in {}, so that this text isn't read again\n  longhaul contexts rm "
      "{:016x} removes it, and --set cache.persist=false saves nothing",
      FormatBytes(bytes), runtime_.setup().cache_dir.string(), RunsOf(reading_).back().id));
}

Reading ReadDocument(Runtime& runtime, std::span<const int32_t> tokens, const Plan& plan,
                     DocumentOptions options) {
  const Rules& rules = runtime.setup().rules;
  const int64_t shared = options.shared_tokens.value_or(
      options.base != nullptr ? rules.SharedTokens(options.base->tokens, tokens) : 0);
  for (int mendings = 0;; ++mendings) {
    try {
      Reading reading = {
          {tokens.begin(), tokens.end()},
          shared > 0 ? options.base->track.Fork(shared / rules.block_tokens) : runtime.NewTrack()};
      if (shared > 0) reading.suffixes = options.base->suffixes.Prefix(shared);
      if (mendings > 0 && !options.saving) Mend(runtime, reading);
      Reader reader(runtime, reading, plan, options.saving);
      if (shared == 0 && options.on_opened) options.on_opened(reading.cached_tokens);
      ReadRest(runtime, reading, reader);
      return reading;
    } catch (const Damage&) {
      if (mendings == kMostMendings) throw;
      if (options.saving) options.saving->mends = true;
    }
  }
}

void Mend(Runtime& runtime, const Reading& reading) {
  const Setup& setup = runtime.setup();
  const Geometry& geometry = setup.geometry;
  const Buffer record(setup.host(), geometry.record_bytes(), "checking saved KV");
  Reporter& reporter = runtime.reporter();
  const int64_t total = reading.track.kv.tokens();
  int64_t mended = 0;
  KeyIndex index;  // As far as the last mending took it.
  ForEachRun(reading.track.kv, [&](StripeFile& file, int64_t first, int64_t end) {
    for (int64_t stripe = first; stripe < end; ++stripe) {
      const int64_t position = stripe * geometry.block_tokens;
      reporter.ThrowIfCancelled();
      reporter.Report({Progress::Stage::kResume, {}, position, total});
      if (file.IsIntact(stripe - first, record.bytes())) continue;
      Track track = reading.track.Fork(stripe);
      if (index.blocks() > track.index.blocks()) std::swap(track.index, index);
      runtime.Rejoin(track, reading.tokens);
      runtime.Feed(track, std::span(reading.tokens).subspan(position, geometry.block_tokens),
                   Reach::kWindow, false);
      for (int64_t lane = 0; lane < geometry.lanes; ++lane) {
        setup.device().CopyOut(record.data() + lane * geometry.slot_bytes(),
                               track.kv.Data(stripe, lane), geometry.block_bytes);
      }
      file.Rewrite(stripe - first, record.bytes());
      index = std::move(track.index);
      mended += geometry.block_tokens;
    }
  });
  reporter.Report({Progress::Stage::kResume, {}, total, total});
  if (mended == 0) return;
  reporter.Notice(
      fmt::format("the saved KV of {} tokens in {} was damaged, and they were read again", mended,
                  setup.cache_dir.string()));
}

bool IsSaved(const Reading& reading, int64_t tokens) {
  const Sequence& kv = reading.track.kv;
  const int64_t stripes = tokens / kv.cache().geometry().block_tokens;
  for (int64_t first = 0; first < stripes; first = kv.SegmentEnd(first)) {
    const StripeFile* file = kv.Block(first, 0).segment->file();
    if (file == nullptr || file->saved() == nullptr) return false;
  }
  return true;
}

std::vector<RunName> RunsOf(const Reading& reading) {
  std::vector<RunName> runs;
  ForEachRun(reading.track.kv, [&](const StripeFile& file, int64_t /*first*/, int64_t /*end*/) {
    runs.push_back(file.saved()->name);
  });
  return runs;
}

Pins PinsOf(const Reading& reading) {
  Pins pins;
  ForEachRun(reading.track.kv, [&](const StripeFile& file, int64_t /*first*/, int64_t end) {
    pins[file.saved()->name.id] = end;
  });
  return pins;
}

}  // namespace longhaul
