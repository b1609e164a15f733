#include "engine/model/weight_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "io/check.h"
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
  const ModelSpec& spec = setup_.spec;
  // The head is linear, so the final norm can carry the scale of the logits.
  SharedWeights shared = {
      .embedding = Table(TensorNames::kEmbedding),
      .final_norm = Norm(std::string(TensorNames::kFinalNorm), spec.hidden, spec.logit_scale)};
  shared.head = spec.tied_embeddings ? shared.embedding : Table(TensorNames::kHead);
  return shared;
}

LayerWeights WeightLayout::PlaceLayer(int64_t layer) {
  const ModelSpec& spec = setup_.spec;
  const auto& [attention, norms, mlp] = spec.layers[layer];
  const TensorNames& names = spec.tensors;
  const int64_t queries = spec.heads * spec.head_dim;
  const std::string prefix = fmt::format("model.layers.{}.", layer);
  const auto norm = [&](bool present, std::string_view name, int64_t width) {
    return present ? Norm(prefix + std::string(name), width) : nullptr;
  };
  std::vector<Projection> gate_up = {{names.gate_up[0], mlp.width}, {names.gate_up[1], mlp.width}};
  if (names.fused_gate_up()) gate_up = {{names.gate_up[0], 2 * mlp.width}};
  LayerWeights weights = {
      .attention_norm = norm(true, names.attention_norm, spec.hidden),
      .qkv = PlaceQkv(prefix, attention),
      .head_norms = {norm(attention.qk_norm, names.query_norm, spec.head_dim),
                     norm(attention.qk_norm, names.key_norm, spec.head_dim), norms.epsilon},
      .output = Stack(prefix, {{names.output, spec.hidden}}, queries, attention.output_bias),
      .attention_post_norm = norm(norms.post, names.attention_post_norm, spec.hidden),
      .mlp_norm = norm(true, names.mlp_norm, spec.hidden)};
  if (mlp.experts.count > 0) {
    weights.router =
        Stack(prefix, {{names.router, mlp.experts.count}}, spec.hidden, false, Role::kRouter);
  } else {
    weights.mlp = {Stack(prefix, gate_up, spec.hidden, mlp.bias),
                   Stack(prefix, {{names.down, spec.hidden}}, mlp.width, mlp.bias)};
  }
  weights.mlp_post_norm = norm(norms.post, names.mlp_post_norm, spec.hidden);
  if (setup_.shape.q8 && weights.qkv.bias != nullptr && !attention.qk_norm) {
    weights.head_norms.key_bias = weights.qkv.bias + queries;
  }
  return weights;
}

MlpWeights WeightLayout::PlaceExpert(int64_t layer, int64_t expert) {
  const ModelSpec& spec = setup_.spec;
  const TensorNames& names = spec.tensors;
  const int64_t width = spec.layers[layer].mlp.width;
  const std::string prefix = fmt::format("model.layers.{}.", layer);
  const auto has = [&](std::string_view stem) {
    const std::string name = fmt::format("{}{}.weight", prefix, stem);
    ModelFiles& files = *setup_.files;
    return headers_ &&
           files.Tensor(spec.multimodal ? NameInMultimodal(files, name) : name) != nullptr;
  };
  if (!has(names.experts_down)) {
    const std::string own = fmt::format("{}mlp.experts.{}.", prefix, expert);
    return {Stack(own, {{"gate_proj", width}, {"up_proj", width}}, spec.hidden, false),
            Stack(own, {{"down_proj", spec.hidden}}, width, false)};
  }
  const auto part = [&](std::string_view name, int64_t outputs) {
    return Projection{name, outputs, spec.layers[layer].mlp.experts.count, expert};
  };
  std::vector<Projection> gate_up = {part(names.experts_fused, 2 * width)};
  if (has(names.experts_gate_up[0]))
    gate_up = {part(names.experts_gate_up[0], width), part(names.experts_gate_up[1], width)};
  return {Stack(prefix, gate_up, spec.hidden, false),
          Stack(prefix, {part(names.experts_down, spec.hidden)}, width, false)};
}

Linear WeightLayout::PlaceQkv(const std::string& prefix, const AttentionSpec& attention) {
  const ModelSpec& spec = setup_.spec;
  const auto& names = spec.tensors.qkv;
  const int64_t queries = spec.heads * spec.head_dim;
  const int64_t keys = spec.kv_heads * spec.head_dim;
  std::vector<Projection> parts = {{names[0], queries}, {names[1], keys}, {names[2], keys}};
  if (spec.tensors.fused_qkv()) parts = {{names[0], queries + 2 * keys}};
  Linear linear = Stack(prefix, parts, spec.hidden, attention.qkv_bias);
  if (attention.RotatesPartOf(spec.head_dim)) {
    // Only the one matrix is reordered, so no other tensor may go by a head's channels.
    LONGHAUL_CHECK(spec.tensors.fused_qkv() && !attention.qkv_bias && !attention.qk_norm);
    placements_.back().partial_heads = spec.heads + spec.kv_heads;
    placements_.back().rotated_pairs = std::ssize(attention.rope.frequencies);
  }
  return linear;
}

Placement& WeightLayout::Add(std::string name, const std::vector<int64_t>& shape) {
  ModelFiles& files = *setup_.files;
  if (headers_ && setup_.spec.multimodal) name = NameInMultimodal(files, name);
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
  return placements_.emplace_back(Placement{.name = std::move(name), .tensor = tensor, .rows = 1});
}

const float* WeightLayout::Norm(const std::string& name, int64_t width, float gain) {
  Placement& placement = Add(name + ".weight", {width});
  placement.offset = setup_.spec.norm_offset;
  placement.gain = gain;
  return placement.floats = arena_.Take<float>(width);
}

Matrix WeightLayout::Table(std::string_view name) {
  return Stack("", {{name, setup_.spec.vocab}}, setup_.spec.hidden, false, Role::kTable)
      .matrices.front();
}

Linear WeightLayout::Stack(const std::string& prefix, const std::vector<Projection>& parts,
                           int64_t inputs, bool biased, Role role) {
  Linear linear;
  std::vector<size_t> matrix_of_part;
  const size_t first = placements_.size();
  for (const Projection& part : parts) {
    std::vector<int64_t> shape = {part.outputs, inputs};
    if (part.stacked > 0) shape.insert(shape.begin(), part.stacked);
    Placement& placement = Add(fmt::format("{}{}.weight", prefix, part.name), shape);
    placement.first_row = part.index * part.outputs;
    placement.rows = part.outputs;
    // A small error in a score would send a token to another expert.
    placement.keeps_type = role == Role::kRouter;
    const DType stored = headers_ ? placement.tensor->type : setup_.spec.stored_type;
    const DType type =
        placement.keeps_type ? stored : TypeInMemory(type_, stored, inputs, role == Role::kTable);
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
    if (biased)
      Add(fmt::format("{}{}.bias", prefix, parts[i].name), {parts[i].outputs}).floats = bias;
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

WeightSizes::WeightSizes(const Setup& setup, bool headers, std::string_view type)
    : device(&setup.device()), experts(setup.spec.Experts()) {
  headers = headers || setup.files->HasFetchedWeights();
  WeightLayout shared(setup, headers, nullptr, type);
  step_bytes = setup.backend().MatrixBytes(shared.PlaceShared().head);
  shared_bytes = setup.device().Footprint(shared.bytes());
  std::vector<int64_t> in_order;
  for (int64_t layer = 0; layer < setup.spec.layer_count(); ++layer) {
    WeightLayout layout(setup, headers, nullptr, type);
    MlpWeights mlp = layout.PlaceLayer(layer).mlp;
    in_order.push_back(setup.device().Footprint(layout.bytes()));
    step_bytes += layout.bytes();
    if (const int64_t active = setup.spec.layers[layer].mlp.experts.active; active > 0) {
      WeightLayout expert(setup, headers, nullptr, type);
      mlp = expert.PlaceExpert(layer, 0);
      expert_bytes.push_back(expert.bytes());
      step_bytes += active * expert.bytes();
    }
    usual_type = mlp.gate_up.matrices.front().type;
  }
  for (const int64_t layer : StreamingOrder(setup.spec.layer_count())) {
    layer_bytes.push_back(in_order[layer]);
  }
}

int64_t WeightSizes::DeviceBytes(int64_t streamed_layers, int64_t expert_slots) const {
  int64_t held_bytes = 0;
  for (const int64_t bytes : expert_bytes)
    held_bytes += device->Footprint(bytes * std::min(experts, expert_slots));
  const int64_t slot_bytes =
      streamed_layers > 0 ? *std::max_element(layer_bytes.begin(), layer_bytes.end()) : 0;
  return std::accumulate(layer_bytes.begin() + streamed_layers, layer_bytes.end(),
                         shared_bytes + 2 * slot_bytes + held_bytes);
}

int64_t WeightSizes::HostBytes(int64_t streamed_layers) const {
  return std::accumulate(layer_bytes.begin(), layer_bytes.begin() + streamed_layers, int64_t{0});
}

}  // namespace longhaul
