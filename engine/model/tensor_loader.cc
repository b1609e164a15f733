#include "engine/model/tensor_loader.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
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

// Parts of the names of tensors that a checkpoint may rightly have, and that the model doesn't
// load.
std::vector<std::string> SpareParts(const ModelSpec& spec) {
  std::vector<std::string> parts = {"rotary_emb.inv_freq", "mtp."};
  if (spec.predictor) parts.push_back(spec.predictor->layer_prefix);
  for (int64_t i = 0; i < spec.layer_count(); ++i) {
    if (spec.layers[i].attention.kv_source)
      parts.push_back(fmt::format(".layers.{}.self_attn.", i));
  }
  return parts;
}

// A tensor with no place usually means that config.json belongs to another model.
void NoticeUnused(const Setup& setup, const std::set<std::string>& used,
                  const TensorInfo& embedding, Reporter& reporter) {
  ModelFiles& files = *setup.files;
  const std::optional<std::string> head = FindStored(files, std::string(TensorNames::kHead));
  const std::vector<std::string> spare = SpareParts(setup.spec);
  std::vector<std::string> unused;
  for (const std::string& name : files.TensorNames()) {
    if (used.contains(name) || IsOfAnotherMedium(name) ||
        std::ranges::any_of(spare,
                            [&](const std::string& part) { return name.find(part) != name.npos; }))
      continue;
    if (name != head) {
      unused.push_back(name);
    } else if (!SameBytes(files, *files.Tensor(name), embedding)) {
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

void Transpose(std::vector<std::byte>& bytes, int64_t rows, int64_t element_bytes) {
  const int64_t columns = std::ssize(bytes) / element_bytes / rows;
  const std::vector<std::byte> stored = bytes;
  for (int64_t first = 0; first < rows; first += 32) {  // A band's rows stay in the cache.
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < std::min(rows, first + 32); ++row) {
        std::copy_n(&stored[(row * columns + column) * element_bytes], element_bytes,
                    &bytes[(column * rows + row) * element_bytes]);
      }
    }
  }
}

// `bytes` has whole groups, from the tensor's `first_group` on.
void Reorder(std::vector<std::byte>& bytes, const RowOrder& order, int64_t first_group,
             int64_t row_bytes) {
  const int64_t group_bytes = order.group_rows * row_bytes;
  const std::vector<std::byte> stored = std::exchange(bytes, {});
  auto group = stored.begin();
  for (; group != stored.end() && (order.groups == 0 || first_group < order.groups);
       group += group_bytes, ++first_group) {
    for (const int64_t row : order.picks)
      bytes.insert(bytes.end(), group + row * row_bytes, group + (row + 1) * row_bytes);
  }
  bytes.insert(bytes.end(), group, stored.end());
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
  if (!setup.spec.is_predictor) {
    NoticeUnused(setup, used, *all.front().tensor, reporter);
    NoticeUnquantised(setup, all, reporter);
  }
  reporter.Report(progress_);
}

void TensorLoader::Load(const Placement& placement, const Partition& partition) {
  if (placement.matrix.outputs == 0) return LoadFloats(placement, *partition.device);
  const TensorInfo& tensor = *placement.tensor;
  const Matrix& matrix = placement.matrix;
  const RowOrder& order = placement.order;
  const int64_t rows = placement.rows;
  const int64_t row_bytes = placement.row_bytes();
  // A piece is whole panels, and whole groups if their rows are to move.
  const int64_t unit = 2 * (order.empty() ? QuantPanel::kOutputs : order.group_rows);
  const int64_t step = placement.transposed ? rows : RoundUp(CeilDiv(kPieceBytes, row_bytes), unit);
  const int64_t output_bytes = BytesOf(tensor.type, matrix.inputs);
  for (int64_t row = 0, output = placement.first_output; row < rows; row += step) {
    Read(tensor, matrix.type, (placement.first_row + row) * row_bytes,
         std::min(step, rows - row) * row_bytes);
    if (matrix.data == nullptr) continue;
    if (placement.transposed) Transpose(stored_, rows, SizeOf(tensor.type));
    if (!order.empty()) Reorder(stored_, order, row / order.group_rows, output_bytes);
    partition.backend->Pack(matrix, output,
                            tensor.type == matrix.type ? stored_ : Convert(tensor.type, matrix));
    output += std::ssize(stored_) / output_bytes;
  }
}

void TensorLoader::LoadFloats(const Placement& placement, Device& device) {
  const TensorInfo& tensor = *placement.tensor;
  Read(tensor, DType::kF32, placement.first_row * placement.row_bytes(),
       placement.rows * placement.row_bytes());
  if (placement.floats == nullptr) return;
  const int64_t count = placement.rows * placement.row_elements;
  converted_.resize(count * sizeof(float));
  const std::span floats(reinterpret_cast<float*>(converted_.data()), count);
  DecodeRow(tensor.type, stored_.data(), floats);
  if (placement.offset != 0 || placement.gain != 1) {
    for (float& value : floats)
      value = (placement.logarithms ? std::exp(value) : value + placement.offset) * placement.gain;
  }
  if (placement.transposed) Transpose(converted_, placement.rows, sizeof(float));
  if (!placement.order.empty()) Reorder(converted_, placement.order, 0, sizeof(float));
  device.CopyIn(placement.floats, converted_.data(), std::ssize(converted_));
}

uint64_t TensorLoader::LoadApart(std::span<const Placement> placements,
                                 const Partition& partition) {
  const uint64_t before = std::exchange(checksum_, 0);
  for (const Placement& placement : placements) Load(placement, partition);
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
