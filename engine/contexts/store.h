#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "cache/disk_store.h"
#include "engine/model/model.h"

namespace longhaul {

// The cache folder as one model uses it. Once Saves() has been called, any thread may use the
// folder, FindsSaved() and Saves().
class Store {
 public:
  explicit Store(const Model& model);

  const Model& model() const { return model_; }
  DiskStore& disk() { return disk_; }
  const StoreFolder& folder() const { return disk_.folder(); }

  // Whether saved KV is used, and whether more is kept. A folder that can't serve for either costs
  // a notice.
  bool FindsSaved() { return access() != Access::kNone; }
  bool Saves() { return access() == Access::kWrite; }

  // Files are named after the weights, so all below needs their checksum.
  void set_weights_checksum(uint64_t checksum) { weights_checksum_ = checksum; }
  // Lets later plans find what this model saves.
  void NoteWeights();

  // Each is the function of fingerprint.h, or of the disk, for this model.
  std::vector<uint64_t> NameStripes(std::span<const int32_t> tokens, AttentionMode mode) const;
  bool KeepsWindows(std::span<const int32_t> tokens) const;
  int64_t SavedTokens(std::span<const int32_t> tokens, AttentionMode mode,
                      const CheckpointSchedule& wanted) const;

  // The copy heads' scores on these tokens. Failing to save them costs a notice.
  std::optional<std::vector<float>> LoadScores(std::span<const int32_t> tokens) const;
  void SaveScores(std::span<const int32_t> tokens, std::span<const float> scores);

 private:
  enum class Access { kNone, kRead, kWrite };

  Access access();
  std::filesystem::path ScoresPath(std::span<const int32_t> tokens) const;

  const Model& model_;
  const Setup& setup_;
  DiskStore disk_;
  std::optional<Access> access_;
  std::optional<uint64_t> weights_checksum_;
  bool weights_noted_ = false;
};

}  // namespace longhaul
