#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/model/weight_layout.h"
#include "kernels/cpu/thread_pool.h"

namespace longhaul {

// Reads tensors into their places, a piece at a time, and quantises those that change their type.
class TensorLoader {
 public:
  // `all` is every tensor that will be loaded. It gives the notices that they call for.
  TensorLoader(const Setup& setup, std::span<const Placement> all, Reporter& reporter);

  // With no notices and no progress.
  explicit TensorLoader(const Setup& setup) : setup_(setup) {}

  // A tensor that has no memory is only read, for the checksum.
  void Load(const Placement& placement, const Partition& partition);
  // Gives a checksum of these alone.
  uint64_t LoadApart(std::span<const Placement> placements, const Partition& partition);

  // Of every tensor's bytes so far, and of the type that it was given.
  uint64_t checksum() const { return checksum_; }

 private:
  // Pieces are about this large, so no file is mapped or held whole.
  static constexpr int64_t kPieceBytes = 1 << 20;

  void LoadFloats(const Placement& placement, Device& device);
  void Read(const TensorInfo& tensor, DType type, int64_t offset_bytes, int64_t bytes);
  std::span<const std::byte> Convert(DType stored, const Matrix& matrix);

  const Setup& setup_;
  Reporter* reporter_ = nullptr;
  Progress progress_;
  uint64_t checksum_ = 0;
  std::vector<std::byte> stored_;
  std::vector<std::byte> converted_;
  std::optional<ThreadPool> pool_;
};

}  // namespace longhaul
