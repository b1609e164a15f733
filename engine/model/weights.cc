#include "engine/model/weights.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "io/checksum.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

// Where one tensor goes: into rows of a matrix, or into floats.
struct Placement {
  const TensorInfo* tensor = nullptr;
  Matrix matrix;
  int64_t first_output = 0;
  float* floats = nullptr;
};

struct Projection {
  std::string name;
  int64_t outputs = 0;
};

// Gives every tensor its place. Over a null base it only measures.
class Layout {
 public:
  Layout(const ModelSpec& spec, const Backend& backend, ModelFiles* files, std::byte* base)
      : spec_(spec), backend_(backend), files_(files), arena_(base) {
    const int64_t queries = spec.heads * spec.head_dim;
    const int64_t keys = spec.kv_heads * spec.head_dim;
    weights.embedding = Stack("model.", {{"embed_tokens", spec.vocab}}, spec.hidden, false).matrix;
    for (int64_t i = 0; i < spec.layers; ++i) {
      const std::string layer = fmt::format("model.layers.{}.", i);
      const std::string attention = layer + "self_attn.";
      const auto head_norm = [&](const char* name) {
        return spec.qk_norm ? Norm(attention + name, spec.head_dim) : nullptr;
      };
      weights.layers.push_back({
          .attention_norm = Norm(layer + "input_layernorm", spec.hidden),
          .qkv = Stack(attention, {{"q_proj", queries}, {"k_proj", keys}, {"v_proj", keys}},
                       spec.hidden, spec.qkv_bias),
          .head_norms = {head_norm("q_norm"), head_norm("k_norm"), spec.norm_epsilon},
          .output = Stack(attention, {{"o_proj", spec.hidden}}, queries, spec.output_bias),
          .mlp_norm = Norm(layer + "post_attention_layernorm", spec.hidden),
          .gate_up = Stack(layer + "mlp.",
                           {{"gate_proj", spec.intermediate}, {"up_proj", spec.intermediate}},
                           spec.hidden, spec.mlp_bias),
          .down =
              Stack(layer + "mlp.", {{"down_proj", spec.hidden}}, spec.intermediate, spec.mlp_bias),
      });
    }
    weights.final_norm = Norm("model.norm", spec.hidden);
    weights.head = spec.tied_embeddings
                       ? weights.embedding
                       : Stack("", {{"lm_head", spec.vocab}}, spec.hidden, false).matrix;
  }

  int64_t bytes() const { return arena_.used_bytes(); }

  Weights weights;
  std::vector<Placement> placements;
  std::set<std::string> used;

 private:
  const TensorInfo* Require(const std::string& name, const std::vector<int64_t>& shape) {
    if (files_ == nullptr) return nullptr;
    used.insert(name);
    const TensorInfo* tensor = files_->Tensor(name);
    if (tensor == nullptr) {
      throw Error(ErrorCode::kBadInput,
                  fmt::format("{} has no tensor {}, which its config.json calls for",
                              files_->name(), name));
    }
    if (tensor->shape != shape) {
      throw Error(ErrorCode::kBadInput,
                  fmt::format("{}: the tensor {} is [{}], but config.json makes it [{}]",
                              tensor->file.string(), name, fmt::join(tensor->shape, ", "),
                              fmt::join(shape, ", ")));
    }
    return tensor;
  }

  const float* Norm(const std::string& name, int64_t width) {
    auto* floats = arena_.Take<float>(width);
    placements.push_back({.tensor = Require(name + ".weight", {width}), .floats = floats});
    return floats;
  }

  Linear Stack(const std::string& prefix, const std::vector<Projection>& parts, int64_t inputs,
               bool biased) {
    Matrix matrix = {.type = spec_.stored_type, .inputs = inputs};
    const size_t first = placements.size();
    for (const Projection& part : parts) {
      const TensorInfo* tensor = Require(prefix + part.name + ".weight", {part.outputs, inputs});
      // Parts of different types meet in f32, which holds each exactly.
      if (tensor != nullptr) {
        matrix.type =
            matrix.outputs == 0 || tensor->type == matrix.type ? tensor->type : DType::kF32;
      }
      placements.push_back({.tensor = tensor, .first_output = matrix.outputs});
      matrix.outputs += part.outputs;
    }
    matrix.data = arena_.Take<std::byte>(backend_.MatrixBytes(matrix));
    float* bias = biased ? arena_.Take<float>(matrix.outputs) : nullptr;
    for (size_t i = 0; i < parts.size(); ++i) {
      placements[first + i].matrix = matrix;
      if (!biased) continue;
      placements.push_back(
          {.tensor = Require(prefix + parts[i].name + ".bias", {parts[i].outputs}),
           .floats = bias == nullptr ? nullptr : bias + placements[first + i].first_output});
    }
    return {matrix, bias};
  }

  const ModelSpec& spec_;
  const Backend& backend_;
  ModelFiles* files_;
  Arena arena_;
};

bool SameBytes(ModelFiles& files, const TensorInfo& a, const TensorInfo& b) {
  if (a.bytes != b.bytes) return false;
  std::vector<std::byte> of_a;
  std::vector<std::byte> of_b;
  for (int64_t at = 0; at < a.bytes && of_a == of_b; at += std::ssize(of_a)) {
    of_a.resize(std::min(Weights::kStagingBytes / 2, a.bytes - at));
    of_b.resize(of_a.size());
    files.ReadTensor(a, at, of_a);
    files.ReadTensor(b, at, of_b);
  }
  return of_a == of_b;
}

// A tensor with no place usually means that config.json belongs to another model.
void NoticeUnused(ModelFiles& files, const std::set<std::string>& used, Reporter& reporter) {
  std::vector<std::string> unused;
  for (const std::string& name : files.TensorNames()) {
    // Older checkpoints store the RoPE frequencies, which follow from config.json.
    if (used.contains(name) || name.ends_with("rotary_emb.inv_freq")) continue;
    if (name != "lm_head.weight") {
      unused.push_back(name);
    } else if (!SameBytes(files, *files.Tensor(name), *files.Tensor("model.embed_tokens.weight"))) {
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

}  // namespace

int64_t Weights::Bytes(const ModelSpec& spec, const Backend& backend, ModelFiles* files) {
  return Layout(spec, backend, files, nullptr).bytes();
}

Weights Weights::Load(const ModelSpec& spec, ModelFiles& files, Device& device, Backend& backend,
                      Reporter& reporter) {
  Buffer memory(device, Bytes(spec, backend, &files), "the weights");
  Layout layout(spec, backend, &files, memory.data());
  Weights weights = std::move(layout.weights);
  weights.memory = std::move(memory);
  NoticeUnused(files, layout.used, reporter);

  Progress progress = {.stage = Progress::Stage::kLoad, .name = files.name()};
  for (const Placement& placement : layout.placements) progress.total += placement.tensor->bytes;
  reporter.Report(progress);
  std::vector<std::byte> stored;
  std::vector<float> widened;
  for (const auto& [tensor, matrix, first_output, floats] : layout.placements) {
    const int64_t rows = tensor->shape.front();
    const int64_t row_bytes = tensor->bytes / rows;
    const int64_t step = std::max<int64_t>(1, kStagingBytes / row_bytes);
    for (int64_t row = 0; row < rows; row += step) {
      reporter.ThrowIfCancelled();
      stored.resize(std::min(step, rows - row) * row_bytes);
      files.ReadTensor(*tensor, row * row_bytes, stored);
      weights.checksum = Checksum(stored, weights.checksum + static_cast<uint64_t>(tensor->type));
      std::span<const std::byte> bytes = stored;
      if (floats != nullptr || matrix.type != tensor->type) {
        widened.resize(stored.size() / SizeOf(tensor->type));
        for (int64_t i = 0; i < std::ssize(widened); ++i) {
          widened[i] = ReadElement(tensor->type, stored.data(), i);
        }
        bytes = std::as_bytes(std::span(widened));
      }
      if (floats != nullptr) {
        device.CopyIn(floats + row, bytes.data(), std::ssize(bytes));
      } else {
        backend.Pack(matrix, first_output + row, bytes);
      }
      progress.done += std::ssize(stored);
      reporter.Report(progress);
    }
  }
  return weights;
}

}  // namespace longhaul
