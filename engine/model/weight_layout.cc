#include "engine/model/weight_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "kernels/quantised_panel.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

// The embedding and the head lose too much at 4 bits, for the little that they would save.
DType TypeInMemory(std::string_view setting, DType stored, int64_t inputs, bool is_table) {
  if (setting == "auto" || IsQuantised(stored) || inputs % kQuantGroup != 0) return stored;
  return setting == "q8" || is_table ? DType::kQ8 : DType::kQ4;
}

bool CanGrow(const Matrix& matrix, DType type) {
  return matrix.type == type && (!IsQuantised(type) || matrix.outputs % QuantPanel::kOutputs == 0);
}

// Formats differ in whether they keep the axes that have one element.
std::vector<int64_t> Squeezed(std::vector<int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

int64_t RowsTaken(int64_t rows, const RowOrder& order) {
  return order.empty() ? rows : rows / order.group_rows * std::ssize(order.picks);
}

}  // namespace

SharedWeights WeightLayout::PlaceShared(const Partition& partition) {
  const ModelSpec& spec = setup_.spec;
  SharedWeights shared;
  if (spec.is_predictor && spec.predictor) {
    const std::string& prefix = spec.predictor->prefix;
    shared.predictor = {Norm(prefix + "pre_fc_norm_embedding", spec.hidden),
                        Norm(prefix + "pre_fc_norm_hidden", spec.hidden),
                        Stack(prefix, {{"fc", spec.hidden}}, 2 * spec.hidden)};
    shared.final_norm = Norm(prefix + "norm", spec.hidden);
    return shared;
  }
  if (partition.is_first() || (partition.is_last && (spec.tied_embeddings || spec.predictor)))
    shared.embedding = Table(TensorNames::kEmbedding, spec.hidden);
  if (partition.is_last) {
    // The head is linear, so the final norm can carry the scale of the logits.
    shared.final_norm = Norm(std::string(spec.tensors.final_norm), spec.hidden, spec.logit_scale);
    shared.head = spec.tied_embeddings ? shared.embedding : Table(TensorNames::kHead, spec.hidden);
  }
  if (const int64_t all = spec.layer_count() * spec.layer_input_width;
      all > 0 && partition.is_first()) {
    shared.layer_inputs = {
        Table("model.embed_tokens_per_layer", all),
        Stack("model.", {{"per_layer_model_projection", all}}, spec.hidden),
        Norm("model.per_layer_projection_norm", spec.layer_input_width, LayerInputs::kShare)};
  }
  return shared;
}

bool WeightLayout::Has(const std::string& stem) const {
  return headers_ && FindStored(*setup_.files, stem).has_value();
}

Placement& WeightLayout::Add(const std::string& stem, std::string_view kind,
                             const std::vector<int64_t>& shape) {
  Placement& placement =
      placements_.emplace_back(Placement{.rows = 1, .row_elements = shape.back()});
  if (!headers_) return placement;
  ModelFiles& files = *setup_.files;
  const std::optional<std::string> name = FindStored(files, stem, kind);
  if (!name) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} has no tensor {}.{}, which its config.json calls for", files.name(),
                            stem, kind));
  }
  const TensorInfo& tensor = *files.Tensor(*name);
  if (Squeezed(tensor.shape) != Squeezed(shape) ||
      shape.back() % TraitsOf(tensor.type).block_elements != 0) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{}: the tensor {} is [{}], but config.json makes it [{}]",
                            tensor.file.string(), *name, fmt::join(tensor.shape, ", "),
                            fmt::join(shape, ", ")));
  }
  placement.name = *name;
  placement.tensor = &tensor;
  return placement;
}

Placement& WeightLayout::Floats(const std::string& stem, int64_t count, std::string_view kind) {
  Placement& placement = Add(stem, kind, {count});
  placement.floats = arena_.Take<float>(count);
  return placement;
}

const float* WeightLayout::Norm(const std::string& stem, int64_t width, float gain,
                                const RowOrder& order) {
  Placement& placement = Floats(stem, width);
  placement.offset = setup_.spec.norm_offset;
  placement.gain = gain;
  placement.order = order;
  return placement.floats;
}

Matrix WeightLayout::Table(std::string_view name, int64_t width) {
  return Stack("", {{.name = name, .outputs = setup_.spec.vocab, .role = Role::kTable}}, width)
      .matrices.front();
}

// Gives the type that they will have.
DType WeightLayout::AddRows(const std::string& prefix, const Projection& part, int64_t inputs) {
  const ModelSpec& spec = setup_.spec;
  const std::string stem = prefix + std::string(part.name);
  DType stored =
      part.role == Role::kExpert ? spec.experts_type.value_or(spec.stored_type) : spec.stored_type;
  // As a converter leaves what it can't cut into blocks.
  if (inputs % TraitsOf(stored).block_elements != 0)
    stored = inputs % kQuantGroup == 0 ? DType::kQ8 : DType::kF16;
  if (const auto name = headers_ ? FindStored(*setup_.files, stem) : std::nullopt)
    stored = setup_.files->Tensor(*name)->type;
  const bool transposed =
      part.role == Role::kExpert && spec.experts_interleaved && !IsQuantised(stored);
  std::vector<int64_t> shape = {part.outputs, inputs};
  if (transposed) std::swap(shape[0], shape[1]);
  const int64_t rows = shape[0];
  if (part.stacked > 0) shape.insert(shape.begin(), part.stacked);
  Placement& placement = Add(stem, "weight", shape);
  placement.first_row = part.index * rows;
  placement.rows = rows;
  placement.transposed = transposed;
  placement.order = part.order;
  // They are few, and a small error in a score would send a token to another expert.
  placement.keeps_type = part.role == Role::kGate;
  return placement.keeps_type ? stored
                              : TypeInMemory(type_, stored, inputs, part.role == Role::kTable);
}

Linear WeightLayout::Stack(const std::string& prefix, const std::vector<Projection>& parts,
                           int64_t inputs, bool biased) {
  Linear linear;
  std::vector<size_t> matrix_of_part;
  const size_t first = placements_.size();
  for (const Projection& part : parts) {
    const DType type = AddRows(prefix, part, inputs);
    if (linear.matrices.empty() || !CanGrow(linear.matrices.back(), type)) {
      linear.matrices.push_back({.type = type, .inputs = inputs});
    }
    placements_.back().first_output = linear.matrices.back().outputs;
    linear.matrices.back().outputs += RowsTaken(part.outputs, part.order);
    matrix_of_part.push_back(linear.matrices.size() - 1);
  }
  for (Matrix& matrix : linear.matrices) {
    matrix.data = arena_.Take<std::byte>(setup_.backend().MatrixBytes(matrix));
    linear.outputs += matrix.outputs;
  }
  for (size_t i = 0; i < parts.size(); ++i)
    placements_[first + i].matrix = linear.matrices[matrix_of_part[i]];
  if (!biased) return linear;
  float* bias = arena_.Take<float>(linear.outputs);
  linear.bias = bias;
  for (const Projection& part : parts) {
    std::vector<int64_t> shape = {part.outputs};
    if (part.stacked > 0) shape.insert(shape.begin(), part.stacked);
    Placement& placement = Add(prefix + std::string(part.name), "bias", shape);
    placement.first_row = part.index;
    placement.order = part.order;
    placement.floats = bias;
    if (bias != nullptr) bias += RowsTaken(part.outputs, part.order);
  }
  return linear;
}

std::vector<int64_t> StreamingOrder(const Partition& partition) {
  // The multiples of the golden ratio that fall in any range are evenly spaced.
  const auto rank = [](int64_t layer) {
    return std::fmod(static_cast<double>(layer + 1) * std::numbers::phi, 1);
  };
  std::vector<int64_t> order(partition.layers());
  std::iota(order.begin(), order.end(), partition.first_layer);
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return rank(a) < rank(b); });
  return order;
}

WeightSizes::WeightSizes(const Setup& setup, bool headers, std::string_view type)
    : experts(setup.spec.Experts()) {
  headers = headers || setup.files->HasFetchedWeights();
  step_bytes =
      setup.backend().MatrixBytes(WeightLayout(setup, headers, nullptr, type).PlaceShared().head);
  for (const Partition& partition : setup.partitions) {
    WeightLayout shared(setup, headers, nullptr, type);
    shared.PlaceShared(partition);
    Part part = {partition.device, partition.device->Footprint(shared.bytes())};
    std::vector<int64_t> in_order;
    for (int64_t layer = partition.first_layer; layer < partition.end_layer; ++layer) {
      WeightLayout layout(setup, headers, nullptr, type);
      MlpWeights mlp = layout.PlaceLayer(layer).mlp;
      in_order.push_back(partition.device->Footprint(layout.bytes()));
      step_bytes += layout.bytes();
      if (const int64_t active = setup.spec.layers[layer].mlp.experts.active; active > 0) {
        WeightLayout expert(setup, headers, nullptr, type);
        mlp = expert.PlaceExpert(layer, 0);
        part.expert_bytes.push_back(expert.bytes());
        expert_bytes += expert.bytes();
        step_bytes += active * expert.bytes();
      }
      usual_type = mlp.gate_up.matrices.front().type;
    }
    for (const int64_t layer : StreamingOrder(partition))
      part.layer_bytes.push_back(in_order[layer - partition.first_layer]);
    parts.push_back(std::move(part));
  }
}

int64_t WeightSizes::DeviceBytes() const {
  int64_t bytes = 0;
  for (const Part& part : parts) bytes += part.DeviceBytes(0, experts);
  return bytes;
}

int64_t WeightSizes::Part::DeviceBytes(int64_t streamed_layers, int64_t held_experts) const {
  int64_t held_bytes = 0;
  for (const int64_t bytes : expert_bytes) held_bytes += device->Footprint(bytes * held_experts);
  const int64_t slot_bytes =
      streamed_layers > 0 ? *std::max_element(layer_bytes.begin(), layer_bytes.end()) : 0;
  return std::accumulate(layer_bytes.begin() + streamed_layers, layer_bytes.end(),
                         shared_bytes + 2 * slot_bytes + held_bytes);
}

int64_t WeightSizes::Part::HostBytes(int64_t streamed_layers) const {
  return std::accumulate(layer_bytes.begin(), layer_bytes.begin() + streamed_layers, int64_t{0});
}

}  // namespace longhaul
