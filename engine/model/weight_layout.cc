#include "engine/model/weight_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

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

}  // namespace

SharedWeights WeightLayout::PlaceShared() {
  SharedWeights shared = {.embedding = Table("model.embed_tokens"),
                          .final_norm = Norm("model.norm", setup_.spec.hidden)};
  shared.head = setup_.spec.tied_embeddings ? shared.embedding : Table("lm_head");
  return shared;
}

LayerWeights WeightLayout::PlaceLayer(int64_t layer) {
  const ModelSpec& spec = setup_.spec;
  const int64_t queries = spec.heads * spec.head_dim;
  const int64_t keys = spec.kv_heads * spec.head_dim;
  const std::string prefix = fmt::format("model.layers.{}.", layer);
  const std::string attention = prefix + "self_attn.";
  const std::string mlp = prefix + "mlp.";
  const auto head_norm = [&](const char* name) {
    return spec.qk_norm ? Norm(attention + name, spec.head_dim) : nullptr;
  };
  LayerWeights weights = {
      .attention_norm = Norm(prefix + "input_layernorm", spec.hidden),
      .qkv = Stack(attention, {{"q_proj", queries}, {"k_proj", keys}, {"v_proj", keys}},
                   spec.hidden, spec.qkv_bias),
      .head_norms = {head_norm("q_norm"), head_norm("k_norm"), spec.norm_epsilon},
      .output = Stack(attention, {{"o_proj", spec.hidden}}, queries, spec.output_bias),
      .mlp_norm = Norm(prefix + "post_attention_layernorm", spec.hidden),
      .gate_up = Stack(mlp, {{"gate_proj", spec.intermediate}, {"up_proj", spec.intermediate}},
                       spec.hidden, spec.mlp_bias),
      .down = Stack(mlp, {{"down_proj", spec.hidden}}, spec.intermediate, spec.mlp_bias),
  };
  if (setup_.shape.q8 && weights.qkv.bias != nullptr && !spec.qk_norm) {
    weights.head_norms.key_bias = weights.qkv.bias + queries;
  }
  return weights;
}

Placement& WeightLayout::Add(const std::string& name, const std::vector<int64_t>& shape) {
  ModelFiles& files = *setup_.files;
  const TensorInfo* tensor = headers_ ? files.Tensor(name) : nullptr;
  if (headers_ && tensor == nullptr) {
    throw Error(
        ErrorCode::kBadInput,
        fmt::format("{} has no tensor {}, which its config.json calls for", files.name(), name));
  }
  if (headers_ && tensor->shape != shape) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{}: the tensor {} is [{}], but config.json makes it [{}]",
                            tensor->file.string(), name, fmt::join(tensor->shape, ", "),
                            fmt::join(shape, ", ")));
  }
  return placements_.emplace_back(Placement{name, tensor});
}

const float* WeightLayout::Norm(const std::string& name, int64_t width) {
  return Add(name + ".weight", {width}).floats = arena_.Take<float>(width);
}

Matrix WeightLayout::Table(const std::string& name) {
  return Stack("", {{name, setup_.spec.vocab}}, setup_.spec.hidden, false, true).matrices.front();
}

Linear WeightLayout::Stack(const std::string& prefix, const std::vector<Projection>& parts,
                           int64_t inputs, bool biased, bool is_table) {
  Linear linear;
  std::vector<size_t> matrix_of_part;
  const size_t first = placements_.size();
  for (const Projection& part : parts) {
    Placement& placement = Add(prefix + part.name + ".weight", {part.outputs, inputs});
    const DType stored = headers_ ? placement.tensor->type : setup_.spec.stored_type;
    const DType type = TypeInMemory(type_, stored, inputs, is_table);
    if (linear.matrices.empty() || !CanGrow(linear.matrices.back(), type)) {
      linear.matrices.push_back({.type = type, .inputs = inputs});
    }
    placement.first_output = linear.matrices.back().outputs;
    linear.matrices.back().outputs += part.outputs;
    matrix_of_part.push_back(linear.matrices.size() - 1);
  }
  for (Matrix& matrix : linear.matrices) {
    matrix.data = arena_.Take<std::byte>(setup_.backend().MatrixBytes(matrix));
    linear.outputs += matrix.outputs;
  }
  float* bias = biased ? arena_.Take<float>(linear.outputs) : nullptr;
  linear.bias = bias;
  for (size_t i = 0; i < parts.size(); ++i) {
    placements_[first + i].matrix = linear.matrices[matrix_of_part[i]];
    if (biased) Add(prefix + parts[i].name + ".bias", {parts[i].outputs}).floats = bias;
    if (bias != nullptr) bias += parts[i].outputs;
  }
  return linear;
}

std::vector<int64_t> StreamingOrder(int64_t layers) {
  // The multiples of the golden ratio that fall in any range are evenly spaced.
  const auto rank = [](int64_t layer) {
    return std::fmod(static_cast<double>(layer + 1) * std::numbers::phi, 1);
  };
  std::vector<int64_t> order(layers);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return rank(a) < rank(b); });
  return order;
}

WeightSizes::WeightSizes(const Setup& setup, bool headers, std::string_view type) {
  headers = headers || setup.files->HasFetchedWeights();
  WeightLayout shared(setup, headers, nullptr, type);
  step_bytes = setup.backend().MatrixBytes(shared.PlaceShared().head);
  shared_bytes = setup.device().Footprint(shared.bytes());
  std::vector<int64_t> in_order;
  for (int64_t layer = 0; layer < setup.spec.layers; ++layer) {
    WeightLayout layout(setup, headers, nullptr, type);
    usual_type = layout.PlaceLayer(layer).gate_up.matrices.front().type;
    in_order.push_back(setup.device().Footprint(layout.bytes()));
    step_bytes += layout.bytes();
  }
  for (const int64_t layer : StreamingOrder(setup.spec.layers)) {
    layer_bytes.push_back(in_order[layer]);
  }
}

int64_t WeightSizes::DeviceBytes(int64_t streamed_layers) const {
  const int64_t slot_bytes =
      streamed_layers > 0 ? *std::max_element(layer_bytes.begin(), layer_bytes.end()) : 0;
  return std::accumulate(layer_bytes.begin() + streamed_layers, layer_bytes.end(),
                         shared_bytes + 2 * slot_bytes);
}

int64_t WeightSizes::HostBytes(int64_t streamed_layers) const {
  return std::accumulate(layer_bytes.begin(), layer_bytes.begin() + streamed_layers, int64_t{0});
}

}  // namespace longhaul
