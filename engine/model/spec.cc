#include "engine/model/spec.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "engine/model/config_object.h"
#include "engine/model/rope_spec.h"
#include "io/model_files.h"
#include "kernels/views.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

// Far above any published model, and low enough that no product of sizes nears 2^63.
constexpr int64_t kMaxLayers = 1 << 10;
constexpr int64_t kMaxHeads = 1 << 9;
constexpr int64_t kMaxHidden = 1 << 16;
constexpr int64_t kMaxIntermediate = 1 << 20;
constexpr int64_t kMaxVocab = 1 << 22;

// What the kernels take.
constexpr int64_t kHeadDimStep = 16;

enum class Biases {
  kNone,
  kQueryKeyValue,  // Always, and never on the output.
  kAttention,      // On all four projections, if attention_bias says so.
  kAttentionAndMlp,
};

enum class Window {
  kNever,
  kEveryLayer,
  kUpperLayers,  // From max_window_layers on, if use_sliding_window says so.
};

// The sizes are what transformers assumes when config.json leaves a key out.
struct Family {
  const char* model_type;
  const char* architecture;
  Biases biases = Biases::kNone;
  Window window = Window::kNever;
  bool qk_norm = false;
  int64_t intermediate = 0;
  int64_t kv_heads = 0;  // 0: as many as query heads.
  int64_t head_dim = 0;  // 0: hidden / heads.
  int64_t vocab = 0;
  int64_t max_positions = 0;
  std::optional<int32_t> end_token;
};

constexpr std::array kFamilies = {
    Family{.model_type = "llama",
           .architecture = "LlamaForCausalLM",
           .biases = Biases::kAttentionAndMlp,
           .intermediate = 11008,
           .vocab = 32000,
           .max_positions = 2048,
           .end_token = 2},
    Family{.model_type = "mistral",
           .architecture = "MistralForCausalLM",
           .window = Window::kEveryLayer,
           .intermediate = 14336,
           .kv_heads = 8,
           .vocab = 32000,
           .max_positions = 131072,
           .end_token = 2},
    Family{.model_type = "qwen2",
           .architecture = "Qwen2ForCausalLM",
           .biases = Biases::kQueryKeyValue,
           .window = Window::kUpperLayers,
           .intermediate = 22016,
           .kv_heads = 32,
           .vocab = 151936,
           .max_positions = 32768},
    Family{.model_type = "qwen3",
           .architecture = "Qwen3ForCausalLM",
           .biases = Biases::kAttention,
           .window = Window::kUpperLayers,
           .qk_norm = true,
           .intermediate = 22016,
           .kv_heads = 32,
           .head_dim = 128,
           .vocab = 151936,
           .max_positions = 32768},
};

// The first family whose `name` is among `names`. Early Llama files spell it "LLaMA".
const Family* FindFamily(const char* Family::*name, const std::vector<std::string>& names) {
  for (const Family& family : kFamilies) {
    for (const std::string& candidate : names) {
      if (strcasecmp(family.*name, candidate.c_str()) == 0) return &family;
    }
  }
  return nullptr;
}

std::string Supported(const char* Family::*name) {
  std::string text = "the supported architectures are ";
  for (const Family& family : kFamilies) {
    if (&family != &kFamilies.front()) text += &family == &kFamilies.back() ? " and " : ", ";
    text += family.*name;
  }
  return text;
}

const Family& ReadFamily(const ConfigObject& config) {
  const std::vector<std::string> architectures = config.Strings("architectures");
  const Family* by_architecture = FindFamily(&Family::architecture, architectures);
  const std::optional<std::string> type = config.String("model_type");
  const Family* family = type ? FindFamily(&Family::model_type, {*type}) : by_architecture;
  if (family == nullptr && (type || architectures.empty())) {
    config.Reject("model_type", Supported(&Family::model_type));
  }
  // A classifier or an embedding model has the model_type of the model that it was made from.
  if (family == nullptr || (by_architecture == nullptr && !architectures.empty())) {
    config.Reject("architectures", Supported(&Family::architecture));
  }
  return *family;
}

void RefuseUnsupportedVariants(const ConfigObject& config) {
  const std::string activation = config.String("hidden_act").value_or("silu");
  if (activation != "silu" && activation != "swish") {
    config.Reject("hidden_act", "the only supported activation is silu");
  }
  constexpr std::string_view kRemedy =
      "quantised checkpoints are not supported; use the model's GGUF, bf16, f16 or f32 release";
  if (const std::optional<ConfigObject> quantization = config.Object("quantization_config")) {
    if (quantization->Has("quant_method")) quantization->Reject("quant_method", kRemedy);
    config.Reject("quantization_config", kRemedy);
  }
  if (config.IsObject("quantization")) config.Reject("quantization", kRemedy);  // MLX's spelling.
}

void ReadHeads(const ConfigObject& config, const Family& family, ModelSpec& spec) {
  spec.heads = config.Integer("num_attention_heads", 1, kMaxHeads).value_or(32);

  // Null means one per query head in every family.
  constexpr std::string_view kKvKey = "num_key_value_heads";
  const bool family_fits =
      !config.IsNull(kKvKey) && family.kv_heads > 0 && spec.heads % family.kv_heads == 0;
  spec.kv_heads =
      config.Integer(kKvKey, 1, kMaxHeads).value_or(family_fits ? family.kv_heads : spec.heads);
  if (spec.heads % spec.kv_heads != 0) {
    config.Reject(kKvKey, fmt::format("it must divide num_attention_heads, {}", spec.heads));
  }

  spec.head_dim = config.Integer("head_dim", 1, kMaxHidden)
                      .value_or(family.head_dim > 0 ? family.head_dim : spec.hidden / spec.heads);
  if (spec.head_dim == 0 || spec.head_dim % kHeadDimStep != 0 || spec.head_dim > kMaxHeadDim) {
    const std::string rule =
        fmt::format("only multiples of {} up to {} are supported", kHeadDimStep, kMaxHeadDim);
    if (config.Has("head_dim")) config.Reject("head_dim", rule);
    config.Reject("head_dim", fmt::format("hidden_size / num_attention_heads makes it {}, and {}",
                                          spec.head_dim, rule));
  }
}

void ReadBiases(const ConfigObject& config, Biases biases, ModelSpec& spec) {
  if (biases == Biases::kQueryKeyValue) spec.qkv_bias = true;
  if (biases == Biases::kAttention || biases == Biases::kAttentionAndMlp) {
    spec.qkv_bias = spec.output_bias = config.Bool("attention_bias").value_or(false);
  }
  if (biases == Biases::kAttentionAndMlp) spec.mlp_bias = config.Bool("mlp_bias").value_or(false);
}

DType ReadStoredType(const ConfigObject& config) {
  const std::string_view key = config.Has("dtype") ? "dtype" : "torch_dtype";
  const std::string name = config.String(key).value_or("float32");  // The largest.
  if (name == "bfloat16") return DType::kBf16;
  if (name == "float16") return DType::kF16;
  if (name == "float32") return DType::kF32;
  config.Reject(key, "the supported types are bfloat16, float16 and float32");
}

std::vector<int64_t> ReadWindows(const ConfigObject& config, Window kind, int64_t layers) {
  std::vector<int64_t> windows(layers, 0);
  if (kind == Window::kNever) return windows;
  if (!config.Bool("use_sliding_window").value_or(kind == Window::kEveryLayer)) return windows;
  const int64_t window = config.Integer("sliding_window", 1, kMaxModelTokens).value_or(0);

  if (!config.Has("layer_types")) {
    const int64_t first = kind == Window::kEveryLayer
                              ? 0
                              : config.Integer("max_window_layers", 0, kMaxLayers).value_or(28);
    std::fill(windows.begin() + std::min(first, layers), windows.end(), window);
    return windows;
  }
  const std::vector<std::string> types = config.Strings("layer_types");
  if (std::ssize(types) != layers) {
    config.Reject("layer_types",
                  fmt::format("it must have one entry for each of {} layers", layers));
  }
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (types[layer] == "sliding_attention") {
      windows[layer] = window;
    } else if (types[layer] != "full_attention" && types[layer] != "attention") {
      config.Reject("layer_types",
                    fmt::format("layer {}'s \"{}\" is neither full_attention nor sliding_attention",
                                layer, types[layer]));
    }
  }
  return windows;
}

std::optional<ConfigObject> ReadIfPresent(ModelFiles& files, const std::string& name) {
  const std::optional<ModelText> text = files.Read(name);
  if (!text) return std::nullopt;
  return ConfigObject::Parse(text->bytes, text->name);
}

void ReadEndTokens(ModelFiles& files, const ConfigObject& config, const Family& family,
                   ModelSpec& spec) {
  std::vector<int32_t>& tokens = spec.end_tokens;
  for (const auto& file : {std::optional(config), ReadIfPresent(files, "generation_config.json")}) {
    if (!file) continue;
    for (const int64_t token : file->Integers("eos_token_id", 0, spec.vocab - 1)) {
      tokens.push_back(static_cast<int32_t>(token));
    }
  }
  std::sort(tokens.begin(), tokens.end());
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());

  if (const std::optional<ConfigObject> file = ReadIfPresent(files, "tokenizer_config.json")) {
    if (!file->IsObject("eos_token")) {
      spec.end_token_text = file->String("eos_token");
    } else if (const std::optional<ConfigObject> added_token = file->Object("eos_token")) {
      spec.end_token_text = added_token->String("content");
    }
    if (spec.end_token_text == "") spec.end_token_text.reset();
  }

  // A last resort: Llama 2's end token is "#" in the vocabulary of Llama 3.
  if (tokens.empty() && !spec.end_token_text && family.end_token &&
      *family.end_token < spec.vocab) {
    tokens.push_back(*family.end_token);
  }
}

}  // namespace

ModelSpec LoadModelSpec(ModelFiles& files) {
  const std::optional<ConfigObject> file = ReadIfPresent(files, "config.json");
  if (!file) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} has no config.json; a model is a folder or a Hugging Face id with "
                            "config.json, tokenizer.json and safetensors files\n"
                            "  for GGUF, name the file, or the id and a type: owner/name:Q4_K_M",
                            files.name()));
  }
  const ConfigObject& config = *file;
  const Family& family = ReadFamily(config);
  RefuseUnsupportedVariants(config);

  ModelSpec spec;
  spec.family = family.model_type;
  spec.layers = config.Integer("num_hidden_layers", 1, kMaxLayers).value_or(32);
  spec.hidden = config.Integer("hidden_size", 1, kMaxHidden).value_or(4096);
  spec.intermediate =
      config.Integer("intermediate_size", 1, kMaxIntermediate).value_or(family.intermediate);
  spec.vocab = config.Integer("vocab_size", 1, kMaxVocab).value_or(family.vocab);
  ReadHeads(config, family, spec);
  ReadBiases(config, family.biases, spec);
  spec.norm_epsilon = static_cast<float>(config.Number("rms_norm_eps", 1e-30, 1).value_or(1e-6));
  spec.tied_embeddings = config.Bool("tie_word_embeddings").value_or(false);
  spec.qk_norm = family.qk_norm;
  spec.stored_type = ReadStoredType(config);
  spec.sliding_window = ReadWindows(config, family.window, spec.layers);

  RopeSpec rope = ReadRopeSpec(
      config, spec.head_dim,
      config.Integer("max_position_embeddings", 1, kMaxModelTokens).value_or(family.max_positions));
  spec.rope_frequencies = std::move(rope.frequencies);
  spec.rope_magnitude = rope.magnitude;
  spec.trained_tokens = rope.trained_tokens;

  ReadEndTokens(files, config, family, spec);
  return spec;
}

}  // namespace longhaul
