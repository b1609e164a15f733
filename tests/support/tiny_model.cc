#include "tests/support/tiny_model.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string_view>

namespace longhaul::testing {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

// Queries and keys are this large, so scores spread by about 3 and a few tokens, near or far, take
// most of each head's attention.
constexpr double kQueryKeyGain = 1.75;
constexpr double kLogitGain = 2;
constexpr float kPaddingScale = 0.0625F;

constexpr std::string_view kEmbedding = "model.embed_tokens.weight";
constexpr std::string_view kHead = "lm_head.weight";

constexpr std::string_view kChatTemplate =
    "{% for turn in messages %}"
    "<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

// Values are uniform within `spread` of `centre`.
struct Tensor {
  std::string name;
  std::vector<int64_t> shape;
  float spread = 0;
  float centre = 0;
};

// For inputs of unit size, a matrix with this spread has outputs of size `gain`.
float Spread(double gain, int64_t columns) {
  return static_cast<float>(gain * std::sqrt(3.0 / static_cast<double>(columns)));
}

std::vector<Tensor> ListTensors(const TinyModel& model, const Json& config) {
  const auto is_set = [&](const char* key) { return config.contains(key) && config[key] == true; };
  const bool llama = model.family == "llama" || model.family == "granite";
  const bool gemma = model.family == "gemma3_text";
  const bool phi = model.family == "phi3";
  const bool qwen3 = model.family.starts_with("qwen3");
  const bool output_bias = (llama || qwen3) && is_set("attention_bias");
  const bool qkv_bias = output_bias || model.family == "qwen2";
  const bool mlp_bias = llama && is_set("mlp_bias");
  const int64_t hidden = model.hidden;
  const int64_t queries = model.heads * model.head_dim;
  const int64_t keys = model.kv_heads * model.head_dim;

  std::vector<Tensor> tensors;
  const auto norm = [&](const std::string& name, int64_t size, double centre = 1) {
    tensors.push_back(
        {name + ".weight", {size}, 0.25F, static_cast<float>(gemma ? centre - 1 : centre)});
  };
  const auto linear = [&](const std::string& name, int64_t rows, int64_t columns, bool has_bias,
                          double gain = 1, float bias = 0.5F) {
    tensors.push_back({name + ".weight", {rows, columns}, Spread(gain, columns)});
    if (has_bias) tensors.push_back({name + ".bias", {rows}, bias});
  };

  linear("model.embed_tokens", model.vocab, hidden, false, kLogitGain);
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    const std::string at = fmt::format("model.layers.{}.", layer);
    norm(at + "input_layernorm", hidden);
    if (phi) {
      linear(at + "self_attn.qkv_proj", queries + 2 * keys, hidden, false, kQueryKeyGain);
    } else {
      linear(at + "self_attn.q_proj", queries, hidden, qkv_bias, kQueryKeyGain, model.qk_bias);
      linear(at + "self_attn.k_proj", keys, hidden, qkv_bias, kQueryKeyGain, model.qk_bias);
      linear(at + "self_attn.v_proj", keys, hidden, qkv_bias);
    }
    linear(at + "self_attn.o_proj", hidden, queries, output_bias);
    if (qwen3 || gemma) {
      norm(at + "self_attn.q_norm", model.head_dim, kQueryKeyGain);
      norm(at + "self_attn.k_norm", model.head_dim, kQueryKeyGain);
    }
    norm(at + "post_attention_layernorm", hidden);
    if (gemma) {
      norm(at + "pre_feedforward_layernorm", hidden);
      norm(at + "post_feedforward_layernorm", hidden);
    }
    if (model.family == "granitemoehybrid") {
      const int64_t width = config.at("shared_intermediate_size");
      linear(at + "shared_mlp.input_linear", 2 * width, hidden, false);
      linear(at + "shared_mlp.output_linear", hidden, width, false);
      continue;
    }
    if (model.family == "granitemoe") {
      const int64_t experts = config.at("num_local_experts");
      linear(at + "block_sparse_moe.router.layer", experts, hidden, false);
      tensors.push_back({at + "block_sparse_moe.input_linear.weight",
                         {experts, 2 * model.intermediate, hidden},
                         Spread(1, hidden)});
      tensors.push_back({at + "block_sparse_moe.output_linear.weight",
                         {experts, hidden, model.intermediate},
                         Spread(1, model.intermediate)});
      continue;
    }
    const std::vector<int64_t> dense = config.value("mlp_only_layers", std::vector<int64_t>());
    if (model.family == "qwen3_moe" && std::ranges::count(dense, layer) == 0) {
      const int64_t experts = config.at("num_experts");
      const int64_t width = config.at("moe_intermediate_size");
      linear(at + "mlp.gate", experts, hidden, false);
      for (int64_t expert = 0; expert < experts; ++expert) {
        const std::string own = fmt::format("{}mlp.experts.{}.", at, expert);
        linear(own + "gate_proj", width, hidden, false);
        linear(own + "up_proj", width, hidden, false);
        linear(own + "down_proj", hidden, width, false);
      }
      continue;
    }
    if (phi) {
      linear(at + "mlp.gate_up_proj", 2 * model.intermediate, hidden, false);
    } else {
      linear(at + "mlp.gate_proj", model.intermediate, hidden, mlp_bias);
      linear(at + "mlp.up_proj", model.intermediate, hidden, mlp_bias);
    }
    linear(at + "mlp.down_proj", hidden, model.intermediate, mlp_bias);
  }
  norm("model.norm", hidden);
  if (!model.tied || model.store_tied_head)
    linear("lm_head", model.vocab, hidden, false, kLogitGain);
  if (!model.multimodal.empty()) linear("vision_tower.patch_embedding", 8, 12, true);

  for (const std::string& name : model.omit_tensors) {
    if (std::erase_if(tensors, [&](const Tensor& tensor) { return tensor.name == name; }) == 0) {
      throw std::invalid_argument("the tiny model has no " + name + " to omit");
    }
  }
  return tensors;
}

// FNV-1a.
uint64_t HashName(std::string_view name) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char c : name) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001B3;
  return hash;
}

// Element `index` of the SplitMix64 sequence from `start`, as a multiple of 2^-23 in [-1, 1).
float Uniform(uint64_t start, uint64_t index) {
  uint64_t bits = start + (index + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return static_cast<float>(bits >> 40) * 0x1p-23F - 1;
}

std::string Bytes(const TinyModel& model, const Tensor& tensor) {
  const std::string_view source = model.tied && tensor.name == kHead ? kEmbedding : tensor.name;
  const uint64_t start = HashName(source) ^ model.seed;
  int64_t count = 1;
  for (const int64_t size : tensor.shape) count *= size;
  const bool by_token = source == kEmbedding || source == kHead;
  const bool is_key_bias = tensor.name.ends_with("k_proj.bias");
  const int64_t first_padding = by_token ? TinyModel::kTokens * model.hidden : count;

  std::string bytes(count * SizeOf(model.type), '\0');
  auto* data = reinterpret_cast<std::byte*>(bytes.data());
  for (int64_t i = 0; i < count; ++i) {
    float value = Uniform(start, i) * tensor.spread + tensor.centre;
    if (is_key_bias && (i + 1) % (model.head_dim / 2) == 0) value += model.slow_key_bias;
    WriteElement(model.type, data, i, i < first_padding ? value : value * kPaddingScale);
  }
  if (tensor.name == model.nan_tensor) {
    WriteElement(model.type, data, 0, std::numeric_limits<float>::quiet_NaN());
  }
  return bytes;
}

void Write(const fs::path& path, std::string_view bytes) {
  std::ofstream out(path, std::ios::binary);
  if (!(out << bytes).flush()) throw std::runtime_error("cannot write " + path.string());
}

struct TypeNames {
  const char* safetensors;
  const char* torch;
};

TypeNames NamesOf(DType type) {
  if (type == DType::kBf16) return {"BF16", "bfloat16"};
  if (type == DType::kF16) return {"F16", "float16"};
  return {"F32", "float32"};
}

std::string StoredName(const TinyModel& model, const std::string& name) {
  if (model.multimodal.empty() || name.starts_with("vision_tower.")) return name;
  if (!model.nested_names) return "language_model." + name;
  return name == kHead ? name : "model.language_model" + name.substr(name.find('.'));
}

// Tensors are dealt out in turn, so that every layer spans the shards.
void WriteWeights(const TinyModel& model, const std::vector<Tensor>& tensors, const fs::path& dir) {
  Json weight_map = Json::object();
  size_t total_bytes = 0;
  for (int shard = 0; shard < model.shards; ++shard) {
    const std::string file = model.shards == 1 ? "model.safetensors"
                                               : fmt::format("model-{:05}-of-{:05}.safetensors",
                                                             shard + 1, model.shards);
    Json header;
    header["__metadata__"]["format"] = "pt";
    std::string data;
    for (size_t i = shard; i < tensors.size(); i += model.shards) {
      const std::string name = StoredName(model, tensors[i].name);
      Json& entry = header[name];
      entry["dtype"] = NamesOf(model.type).safetensors;
      entry["shape"] = tensors[i].shape;
      entry["data_offsets"].push_back(data.size());
      data += Bytes(model, tensors[i]);
      entry["data_offsets"].push_back(data.size());
      weight_map[name] = file;
    }
    std::string text = header.dump();
    text.resize((text.size() + 7) / 8 * 8, ' ');
    std::string bytes;
    for (int shift = 0; shift < 64; shift += 8) bytes += static_cast<char>(text.size() >> shift);
    Write(dir / file, bytes.append(text).append(data));
    total_bytes += data.size();
  }
  if (model.shards == 1) return;
  Json index;
  index["metadata"]["total_size"] = total_bytes;
  index["weight_map"] = weight_map;
  Write(dir / "model.safetensors.index.json", index.dump(2));
}

Json MakeConfig(const TinyModel& model) {
  std::string architecture = model.family.substr(0, model.family.find('_')) + "ForCausalLM";
  architecture[0] = static_cast<char>(std::toupper(architecture[0]));
  Json config;
  config["architectures"].push_back(architecture);
  config["model_type"] = model.family;
  config["num_hidden_layers"] = model.layers;
  config["hidden_size"] = model.hidden;
  config["intermediate_size"] = model.intermediate;
  config["num_attention_heads"] = model.heads;
  config["num_key_value_heads"] = model.kv_heads;
  config["head_dim"] = model.head_dim;
  config["vocab_size"] = model.vocab;
  config["max_position_embeddings"] = model.trained_tokens;
  config["hidden_act"] = "silu";
  config["rms_norm_eps"] = 1e-5;
  config["rope_theta"] = 10000.0;
  config["tie_word_embeddings"] = model.tied;
  config["torch_dtype"] = NamesOf(model.type).torch;
  config["eos_token_id"] = TinyModel::kEndOfText;
  if (!model.config_patch.empty()) config.update(Json::parse(model.config_patch));
  for (const std::string& key : model.omit_keys) config.erase(key);
  return config;
}

// Byte-level BPE spells a visible Latin-1 byte as itself, and the others as U+0100 onwards.
Json ByteVocabulary() {
  Json vocabulary;
  int next_stand_in = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const int code = visible ? byte : next_stand_in++;
    const std::string utf8 = code < 0x80 ? std::string(1, static_cast<char>(code))
                                         : std::string{static_cast<char>(0xC0 | (code >> 6)),
                                                       static_cast<char>(0x80 | (code & 0x3F))};
    vocabulary[utf8] = byte;
  }
  return vocabulary;
}

void WriteTokenizer(const fs::path& dir) {
  Json tokenizer = Json::parse(R"({
    "version": "1.0", "truncation": null, "padding": null, "added_tokens": [], "normalizer": null,
    "pre_tokenizer":
        {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
    "post_processor": null,
    "decoder":
        {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
    "model": {"type": "BPE", "vocab": {}, "merges": []}})");
  tokenizer["model"]["vocab"] = ByteVocabulary();
  Json added = Json::parse(R"({"single_word": false, "lstrip": false, "rstrip": false,
                               "normalized": false, "special": true})");
  int32_t id = TinyModel::kImStart;
  for (const char* content : {"<|im_start|>", "<|im_end|>", "<|endoftext|>"}) {
    added["id"] = id++;
    added["content"] = content;
    tokenizer["added_tokens"].push_back(added);
  }
  Write(dir / "tokenizer.json", tokenizer.dump());

  Json config;
  config["eos_token"] = "<|im_end|>";
  config["chat_template"] = kChatTemplate;
  Write(dir / "tokenizer_config.json", config.dump(2));
}

}  // namespace

void WriteTinyModel(const TinyModel& model, const fs::path& dir) {
  fs::create_directories(dir);
  const Json config = MakeConfig(model);
  Json file = config;
  if (!model.multimodal.empty()) {
    file = {{"model_type", model.multimodal}, {"text_config", config}};
    for (const char* key : {"torch_dtype", "eos_token_id"}) {
      file[key] = config.at(key);
      file["text_config"].erase(key);
    }
  }
  Write(dir / "config.json", file.dump(2));
  WriteWeights(model, ListTensors(model, config), dir);
  WriteTokenizer(dir);
}

void WriteTinyTensors(const std::map<std::string, std::vector<int64_t>>& shapes, DType type,
                      const fs::path& dir) {
  std::vector<Tensor> tensors;
  tensors.reserve(shapes.size());
  for (const auto& [name, shape] : shapes) {
    tensors.push_back({name, shape, shape.size() == 2 ? Spread(1.5, shape[1]) : 0.25F,
                       name.ends_with("LayerNorm.weight") ? 1.0F : 0.0F});
  }
  WriteWeights({.type = type}, tensors, dir);
}

}  // namespace longhaul::testing
