#include "engine/model/tensor_loader.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <utility>

#include "io/checksum.h"
#include "io/quantised.h"
#include "kernels/quantised_panel.h"

namespace longhaul {
namespace {

bool SameBytes(ModelFiles& files, const TensorInfo& a, const TensorInfo& b) {
  if (a.bytes != b.bytes) return false;
  std::vector<std::byte> of_a;
  std::vector<std::byte> of_b;
  for (int64_t at = 0; at < a.bytes && of_a == of_b; at += std::ssize(of_a)) {
    of_a.resize(std::min(int64_t{1} << 19, a.bytes - at));
    of_b.resize(of_a.size());
    files.ReadTensor(a, at, of_a);
    files.ReadTensor(b, at, of_b);
  }
  return of_a == of_b;
}

// A tensor with no place usually means that config.json belongs to another model.
void NoticeUnused(const Setup& setup, const std::set<std::string>& used, Reporter& reporter) {
  ModelFiles& files = *setup.files;
  const auto stored = [&](std::string_view stem) {
    const std::string name = fmt::format("{}.weight", stem);
    return setup.spec.multimodal ? NameInMultimodal(files, name) : name;
  };
  const std::string head = stored(TensorNames::kHead);
  std::vector<std::string> unused;
  for (const std::string& name : files.TensorNames()) {
    // Older checkpoints store the RoPE frequencies, which follow from config.json.
    if (used.contains(name) || name.ends_with("rotary_emb.inv_freq")) continue;
    if (setup.spec.multimodal && IsVisionTensor(name)) continue;
    if (name != head) {
      unused.push_back(name);
    } else if (!SameBytes(files, *files.Tensor(name),
                          *files.Tensor(stored(TensorNames::kEmbedding)))) {
      reporter.Notice(fmt::format(
          "{} has an lm_head.weight unlike its embedding, but config.json ties the two; to use it, "
          "set tie_word_embeddings to false there",
          files.name()));
    }
  }
  if (unused.empty()) return;
  reporter.Notice(fmt::format(
      "{} has tensors that its config.json has no use for: {}{}", files.name(), unused.front(),
      unused.size() > 1 ? fmt::format(" and {} more", unused.size() - 1) : ""));
}

void NoticeUnquantised(const Setup& setup, std::span<const Placement> all, Reporter& reporter) {
  if (setup.config.model.weights == "auto") return;
  std::array<int, 2> counts = {};
  for (const Placement& placement : all) {
    if (placement.matrix.type != placement.tensor->type || placement.matrix.outputs == 0 ||
        placement.keeps_type)
      continue;
    ++counts[IsQuantised(placement.matrix.type) ? 0 : 1];
  }
  for (const int kind : {0, 1}) {
    if (counts[kind] == 0) continue;
    reporter.Notice(
        fmt::format("model.weights leaves {} matrices of {} as they are stored, since {}",
                    counts[kind], setup.files->name(),
                    kind == 0 ? "they are quantised already" : "their width is no multiple of 32"));
  }
}

// From [first of each pair][second of each][unrotated] to [first][half of the
// unrotated][second][the other half]. Queries and keys move alike, so their products stay the same.
void SpreadRotatedPairs(std::span<std::byte> head, int64_t firsts_bytes) {
  const auto seconds = head.begin() + firsts_bytes;
  std::rotate(seconds, seconds + firsts_bytes, seconds + std::ssize(head) / 2);
}

}  // namespace

TensorLoader::TensorLoader(const Setup& setup, std::span<const Placement> all, Reporter& reporter)
    : setup_(setup),
      reporter_(&reporter),
      progress_{.stage = Progress::Stage::kLoad, .name = setup.files->name()} {
  std::set<std::string> used;
  for (const Placement& placement : all) {
    used.insert(placement.name);
    progress_.total += placement.rows * placement.row_bytes();
  }
  NoticeUnused(setup, used, reporter);
  NoticeUnquantised(setup, all, reporter);
  reporter.Report(progress_);
}

void TensorLoader::Load(const Placement& placement) {
  const TensorInfo& tensor = *placement.tensor;
  if (placement.floats != nullptr) {
    Read(tensor, DType::kF32, 0, tensor.bytes);
    std::vector<float> floats(tensor.shape.front());
    DecodeRow(tensor.type, stored_.data(), floats);
    if (placement.offset != 0 || placement.gain != 1) {
      for (float& value : floats) value = (value + placement.offset) * placement.gain;
    }
    return setup_.device().CopyIn(placement.floats, floats.data(), 4 * std::ssize(floats));
  }
  const Matrix& matrix = placement.matrix;
  const int64_t rows = placement.rows;
  const int64_t row_bytes = placement.row_bytes();
  const int64_t dim = setup_.spec.head_dim;
  // A piece is whole panels, and whole heads if their rows are to move.
  const int64_t unit = 2 * (placement.partial_heads > 0 ? dim : QuantPanel::kOutputs);
  const int64_t step = RoundUp(CeilDiv(kPieceBytes, row_bytes), unit);
  for (int64_t row = 0; row < rows; row += step) {
    Read(tensor, matrix.type, (placement.first_row + row) * row_bytes,
         std::min(step, rows - row) * row_bytes);
    if (matrix.data == nullptr) continue;
    for (int64_t at = row; at < std::min(row + step, placement.partial_heads * dim); at += dim) {
      SpreadRotatedPairs(std::span(stored_).subspan((at - row) * row_bytes, dim * row_bytes),
                         placement.rotated_pairs * row_bytes);
    }
    setup_.backend().Pack(matrix, placement.first_output + row,
                          tensor.type == matrix.type ? stored_ : Convert(tensor.type, matrix));
  }
}

uint64_t TensorLoader::LoadApart(std::span<const Placement> placements) {
  const uint64_t before = std::exchange(checksum_, 0);
  for (const Placement& placement : placements) Load(placement);
  const uint64_t own = checksum_;
  checksum_ = Checksum(std::as_bytes(std::span(&own, 1)), before);
  return own;
}

void TensorLoader::Read(const TensorInfo& tensor, DType type, int64_t offset_bytes, int64_t bytes) {
  stored_.resize(bytes);
  setup_.files->ReadTensor(tensor, offset_bytes, stored_);
  const bool rounded = IsQuantised(type) && type != tensor.type;
  checksum_ = Checksum(stored_, checksum_ + static_cast<uint64_t>(tensor.type) +
                                    (rounded ? static_cast<uint64_t>(type) << 8 : 0));
  if (reporter_ == nullptr) return;
  progress_.done += bytes;
  reporter_->Report(progress_);
  reporter_->ThrowIfCancelled();
}

std::span<const std::byte> TensorLoader::Convert(DType stored, const Matrix& matrix) {
  constexpr int64_t kRun = 32 * kQuantGroup;
  const int64_t count = std::ssize(stored_) / SizeOf(stored);
  converted_.resize(BytesOf(matrix.type, count));
  if (!pool_) pool_.emplace(setup_.threads);
  pool_->ForEach(CeilDiv(count, kRun), [&](int64_t run) {
    std::array<float, kRun> room;
    const std::span floats = std::span(room).first(std::min(kRun, count - run * kRun));
    DecodeRow(stored, &stored_[BytesOf(stored, run * kRun)], floats);
    EncodeRow(matrix.type, floats, &converted_[BytesOf(matrix.type, run * kRun)]);
  });
  return converted_;
}

}  // namespace longhaul
