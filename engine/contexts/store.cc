#include "engine/contexts/store.h"

#include <fmt/core.h>

#include <utility>

#include "engine/attention/copy_heads.h"
#include "engine/contexts/catalog.h"
#include "engine/contexts/fingerprint.h"
#include "io/checksum.h"

namespace longhaul {
namespace {

std::function<Pins()> PinsFor(const Setup& setup) {
  if (!setup.persists()) return {};
  return [catalog = Catalog(setup.cache_dir)] { return catalog.AllPins(); };
}

}  // namespace

Store::Store(const Model& model)
    : model_(model),
      setup_(model.setup()),
      disk_(setup_.geometry, setup_.cache_dir, setup_.platform.open_file, PinsFor(setup_),
            model.reporter().NoticeCallback()) {
  if (setup_.persists()) folder().CheckVersion();
}

Store::Access Store::access() {
  if (access_) return *access_;
  Access access = Access::kNone;
  if (setup_.persists()) {
    folder().CheckVersion();
    try {
      folder().Lock();
      access = Access::kRead;
      folder().RequireWritable();
      access = Access::kWrite;
    } catch (const Error& error) {
      model_.reporter().Notice(fmt::format("what is read won't be kept: {}", error.what()));
    }
  }
  return access_.emplace(access);
}

void Store::NoteWeights() {
  if (std::exchange(weights_noted_, true) || RecallWeightsChecksum(setup_) == weights_checksum_)
    return;
  try {
    const File lock = folder().Lock();
    disk_.MakeRoom(32);
    NoteWeightsChecksum(setup_, weights_checksum_.value());
  } catch (const Error& error) {
    model_.reporter().Notice(fmt::format("plan won't know what is saved: {}", error.what()));
  }
}

std::vector<uint64_t> Store::NameStripes(std::span<const int32_t> tokens,
                                         AttentionMode mode) const {
  return NameKv(setup_, weights_checksum_.value(), tokens, mode);
}

bool Store::KeepsWindows(std::span<const int32_t> tokens) const {
  return longhaul::KeepsWindows(setup_, weights_checksum_.value(), disk_, tokens);
}

int64_t Store::SavedTokens(std::span<const int32_t> tokens, AttentionMode mode,
                           const CheckpointSchedule& wanted) const {
  return disk_.SavedStripes(NameStripes(tokens, mode), wanted) * setup_.policy.block_tokens;
}

std::filesystem::path Store::ScoresPath(std::span<const int32_t> tokens) const {
  const uint64_t name =
      Checksum(std::as_bytes(tokens), ModelFingerprint(setup_, weights_checksum_.value()));
  return setup_.cache_dir / "heads" / fmt::format("{:016x}", name);
}

std::optional<std::vector<float>> Store::LoadScores(std::span<const int32_t> tokens) const {
  return LoadCopyScores(ScoresPath(tokens), setup_.geometry.lanes);
}

void Store::SaveScores(std::span<const int32_t> tokens, std::span<const float> scores) {
  try {
    if (!Saves()) return;
    const File lock = folder().Lock();
    disk_.MakeRoom(static_cast<int64_t>(scores.size_bytes() + sizeof(uint64_t)));
    SaveCopyScores(ScoresPath(tokens), scores);
  } catch (const Error& error) {
    model_.reporter().Notice(
        fmt::format("the model's copy heads will be found again next time: {}", error.what()));
  }
}

}  // namespace longhaul
