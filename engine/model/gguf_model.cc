#include "engine/model/gguf_model.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/model/gguf_tokenizer.h"
#include "io/check.h"
#include "io/gguf.h"
#include "io/printable.h"
#include "io/quantised.h"

namespace longhaul {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Pair = std::pair<std::string_view, std::string_view>;

constexpr const char* kRopeDivisors = "rope_freqs.weight";

// From GGUF's name to Hugging Face's.
constexpr std::array kSharedTensors = {Pair{"token_embd", "model.embed_tokens"},
                                       Pair{"output_norm", "model.norm"},
                                       Pair{"output", "lm_head"}};
constexpr std::array kLayerTensors = {
    Pair{"attn_norm", "input_layernorm"},    Pair{"attn_q", "self_attn.q_proj"},
    Pair{"attn_k", "self_attn.k_proj"},      Pair{"attn_v", "self_attn.v_proj"},
    Pair{"attn_q_norm", "self_attn.q_norm"}, Pair{"attn_k_norm", "self_attn.k_norm"},
    Pair{"attn_output", "self_attn.o_proj"}, Pair{"ffn_norm", "post_attention_layernorm"},
    Pair{"ffn_gate", "mlp.gate_proj"},       Pair{"ffn_up", "mlp.up_proj"},
    Pair{"ffn_down", "mlp.down_proj"}};

// The same for keys, which follow the architecture's name and a dot. The first few are required.
constexpr size_t kRequiredKeys = 6;
constexpr std::array kKeys = {Pair{"block_count", "num_hidden_layers"},
                              Pair{"embedding_length", "hidden_size"},
                              Pair{"feed_forward_length", "intermediate_size"},
                              Pair{"context_length", "max_position_embeddings"},
                              Pair{"attention.head_count", "num_attention_heads"},
                              Pair{"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
                              Pair{"attention.head_count_kv", "num_key_value_heads"},
                              Pair{"attention.key_length", "head_dim"},
                              Pair{"rope.freq_base", "rope_theta"}};
constexpr std::array kRopeKeys = {
    Pair{"rope.scale_linear", "factor"}, Pair{"rope.scaling.factor", "factor"},
    Pair{"rope.scaling.original_context_length", "original_max_position_embeddings"},
    Pair{"rope.scaling.yarn_beta_fast", "beta_fast"},
    Pair{"rope.scaling.yarn_beta_slow", "beta_slow"}};

// A name that isn't known stays as it is, and gets the loader's notice about unused tensors.
std::string Renamed(const std::string& name) {
  const size_t last_dot = name.rfind('.');
  if (last_dot == std::string::npos) return name;
  const std::string stem = name.substr(0, last_dot);
  for (const auto& [theirs, ours] : kSharedTensors) {
    if (stem == theirs) return std::string(ours) + name.substr(last_dot);
  }
  const size_t dot = stem.rfind('.');
  for (const auto& [theirs, ours] : kLayerTensors) {
    if (!stem.starts_with("blk.") || stem.substr(dot + 1) != theirs) continue;
    return fmt::format("model.layers{}.{}{}", stem.substr(3, dot - 3), ours, name.substr(last_dot));
  }
  return name;
}

std::string GgufGenerationConfig(const GgufHeader& header) {
  Json config = Json::object();
  for (const auto& [theirs, ours] :
       {Pair{"temp", "temperature"}, Pair{"top_k", "top_k"}, Pair{"top_p", "top_p"},
        Pair{"min_p", "min_p"}, Pair{"penalty_repeat", "repetition_penalty"}}) {
    const std::optional<double> value = header.Number(fmt::format("general.sampling.{}", theirs));
    if (value) config[ours] = *value;
  }
  return config.dump();
}

class GgufModel final : public ModelFiles {
 public:
  GgufModel(std::string name, std::span<const fs::path> parts, const NoticeFn& notice)
      : name_(std::move(name)), header_(Open(parts.front())) {
    AddTensors(header_, 0, parts.size());
    for (size_t i = 1; i < parts.size(); ++i)
      AddTensors(GgufHeader(Open(parts[i])), i, parts.size());
    architecture_ = Printable(header_.String("general.architecture").value_or("not stated"));
    if (architecture_ != "llama" && architecture_ != "qwen2" && architecture_ != "qwen3") {
      header_.Refuse(fmt::format(
          "its architecture is {}; the supported ones are llama (which includes Mistral), qwen2 "
          "and qwen3",
          architecture_));
    }
    if (Setting("expert_count").value_or(0) > 0) {
      header_.Refuse("it is a mixture of experts, and only dense models are supported");
    }
    config_ = MakeConfig().dump();
    if (GgufLacksSplitter(header_)) {
      Notify(notice, fmt::format("{} has no tokenizer.ggml.pre, so words may be split otherwise "
                                 "than in training; a newer conversion may answer better",
                                 name_));
    }
  }

  const std::string& name() const override { return name_; }
  bool HasFetchedWeights() const override { return true; }
  std::optional<fs::path> Find(const std::string& /*file*/) override { return std::nullopt; }

  std::optional<ModelText> Read(const std::string& file, int64_t /*most_bytes*/) override {
    const std::string shown = fmt::format("{} (as {})", name_, file);
    if (file == "config.json") return ModelText{shown, config_};
    if (file == "tokenizer.json") return ModelText{shown, GgufTokenizerJson(header_)};
    if (file == "tokenizer_config.json") return ModelText{shown, GgufTokenizerConfig(header_)};
    if (file == "generation_config.json") return ModelText{shown, GgufGenerationConfig(header_)};
    return std::nullopt;
  }

  const TensorInfo* Tensor(const std::string& name) override {
    const auto found = tensors_.find(name);
    return found == tensors_.end() ? nullptr : &found->second;
  }

  std::vector<std::string> TensorNames() override {
    std::vector<std::string> names;
    for (const auto& [name, tensor] : tensors_) {
      if (name != kRopeDivisors) names.push_back(name);
    }
    return names;
  }

  void ReadTensor(const TensorInfo& tensor, int64_t offset_bytes,
                  std::span<std::byte> bytes) override {
    LONGHAUL_CHECK(offset_bytes >= 0 && std::ssize(bytes) <= tensor.bytes - offset_bytes);
    const File& file = files_.at(tensor.file);
    const auto found = interleaved_.find(&tensor);
    if (found == interleaved_.end()) return file.ReadAt(tensor.offset + offset_bytes, bytes);
    const int64_t dim = found->second;
    const int64_t row_bytes = tensor.bytes / tensor.shape.front();
    while (!bytes.empty()) {
      const int64_t row = offset_bytes / row_bytes;
      const int64_t within = offset_bytes % row_bytes;
      const int64_t stored = row - row % dim + 2 * (row % (dim / 2)) + row % dim / (dim / 2);
      const int64_t count = std::min(std::ssize(bytes), row_bytes - within);
      file.ReadAt(tensor.offset + stored * row_bytes + within, bytes.first(count));
      bytes = bytes.subspan(count);
      offset_bytes += count;
    }
  }

 private:
  const File& Open(const fs::path& path) {
    return files_.emplace(path, File::OpenToRead(path)).first->second;
  }

  void AddTensors(const GgufHeader& part, size_t number, size_t parts) {
    const double stated = std::max(1.0, part.Number("split.count").value_or(1));
    const double stated_number = part.Number("split.no").value_or(0);
    if (stated != static_cast<double>(parts) || stated_number != static_cast<double>(number)) {
      part.Refuse(fmt::format(
          "it is part {} of {}, and its name doesn't say so; the parts of a split model keep their "
          "names, which end as -00001-of-00003.gguf does",
          stated_number + 1, stated));
    }
    for (const auto& [name, tensor] : part.tensors()) {
      if (tensors_.emplace(Renamed(name), tensor).second) continue;
      part.Refuse(fmt::format("the model has the tensor {} twice", name));
    }
  }

  std::optional<double> Setting(std::string_view key) const {
    const std::string whole = fmt::format("{}.{}", architecture_, key);
    const std::optional<double> value = header_.Number(whole);
    // JSON would make it null, which means the default.
    if (value && !std::isfinite(*value)) header_.Refuse(fmt::format("{} is {}", whole, *value));
    return value;
  }

  Json MakeConfig() {
    Json config = {{"model_type", architecture_}, {"num_key_value_heads", nullptr}};
    for (size_t i = 0; i < kKeys.size(); ++i) {
      const auto& [theirs, ours] = kKeys[i];
      if (const std::optional<double> value = Setting(theirs)) {
        config[ours] = *value;
      } else if (i < kRequiredKeys) {
        header_.Refuse(fmt::format("it has no {}.{}", architecture_, theirs));
      }
    }
    const double dim = config.value("head_dim", config["hidden_size"].get<double>() /
                                                    config["num_attention_heads"].get<double>());
    config["head_dim"] = dim;
    for (const char* key : {"attention.value_length", "rope.dimension_count"}) {
      if (Setting(key).value_or(dim) == dim) continue;
      header_.Refuse(fmt::format("{}.{} differs from the head size, which is not supported",
                                 architecture_, key));
    }
    const TensorInfo* embedding = Tensor("model.embed_tokens.weight");
    if (embedding == nullptr) header_.Refuse("it has no tensor token_embd.weight");
    config["vocab_size"] = embedding->shape.front();
    config["tie_word_embeddings"] = Tensor("lm_head.weight") == nullptr;
    config["attention_bias"] = Tensor("model.layers.0.self_attn.q_proj.bias") != nullptr;
    config["mlp_bias"] = Tensor("model.layers.0.mlp.up_proj.bias") != nullptr;
    config["eos_token_id"] = GgufEndTokens(header_);
    if (const double window = Setting("attention.sliding_window").value_or(0); window != 0) {
      if (architecture_ == "llama") config["model_type"] = "mistral";
      config.update(
          {{"sliding_window", window}, {"use_sliding_window", true}, {"max_window_layers", 0}});
    }
    AddRope(config);
    if (architecture_ == "llama" && dim >= 2 && dim <= 1 << 16) {
      MarkInterleaved(static_cast<int64_t>(dim / 2) * 2);
    }
    return config;
  }

  void AddRope(Json& config) {
    Json scaling;
    for (const auto& [theirs, ours] : kRopeKeys) {
      if (const double value = Setting(theirs).value_or(0); value != 0) scaling[ours] = value;
    }
    if (const double factor = Setting("rope.scaling.attn_factor").value_or(1); factor != 1) {
      config["rope_attn_factor"] = factor;
    } else if (const double value = Setting("rope.scaling.yarn_attn_factor").value_or(0);
               value != 0) {
      // The converter writes either key under this name. YaRN's magnitude is never under 1.
      scaling[value < 1 ? "attn_factor" : "attention_factor"] = value;
    }
    const std::string type =
        Printable(header_.String(architecture_ + ".rope.scaling.type").value_or("linear"));
    if (type != "none" && (type != "linear" || scaling.contains("factor"))) {
      scaling["rope_type"] = type;
      scaling["truncate"] = Setting("rope.scaling.yarn_truncate").value_or(1) != 0;
      config["rope_scaling"] = scaling;
    }
    const TensorInfo* tensor = Tensor(kRopeDivisors);
    if (tensor == nullptr) return;
    if (tensor->shape.size() != 1 || tensor->shape.front() > 1 << 16) {
      header_.Refuse(
          fmt::format("{} must have one number for each pair of channels", kRopeDivisors));
    }
    std::vector<std::byte> bytes(tensor->bytes);
    std::vector<float> divisors(tensor->shape.front());
    ReadTensor(*tensor, 0, bytes);
    DecodeRow(tensor->type, bytes.data(), divisors);
    config["rope_divisors"] = divisors;
  }

  // In a llama file, RoPE's pair i is the rows 2i and 2i + 1 of a head, not i and i + dim / 2.
  void MarkInterleaved(int64_t dim) {
    for (const auto& [name, tensor] : tensors_) {
      if (name.find(".q_proj.") == std::string::npos &&
          name.find(".k_proj.") == std::string::npos) {
        continue;
      }
      if (tensor.shape.front() % dim != 0 || tensor.bytes % tensor.shape.front() != 0) {
        header_.Refuse(fmt::format("the tensor {} is not whole heads of {} rows", name, dim));
      }
      interleaved_[&tensor] = dim;
    }
  }

  std::string name_;
  std::map<fs::path, File> files_;
  GgufHeader header_;  // Of the first part, which alone describes the model.
  std::string architecture_;
  std::map<std::string, TensorInfo> tensors_;
  std::map<const TensorInfo*, int64_t> interleaved_;  // With the head size.
  std::string config_;
};

}  // namespace

std::unique_ptr<ModelFiles> OpenGgufModel(std::string name, std::span<const fs::path> parts,
                                          const NoticeFn& notice) {
  return std::make_unique<GgufModel>(std::move(name), parts, notice);
}

}  // namespace longhaul
