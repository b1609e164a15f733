// What a model's configuration files say about it, checked and with the defaults filled in.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/dtype.h"

namespace longhaul {

class ModelFiles;

// Sizes are positive and bounded: the bytes of all weights, and of the KV of `trained_tokens`
// tokens, are each far inside int64_t.
struct ModelSpec {
  std::string family;  // "llama", "mistral", "qwen2" or "qwen3".
  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t intermediate = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;        // Divides `heads`.
  int64_t head_dim = 0;        // A multiple of 16, at most 256.
  int64_t vocab = 0;           // Rows of the embedding, which may be more than the tokenizer has.
  int64_t trained_tokens = 0;  // The longest text the model is made for, RoPE scaling included.
  float norm_epsilon = 0;
  bool tied_embeddings = false;
  bool qkv_bias = false;
  bool output_bias = false;  // On attention's output projection.
  bool mlp_bias = false;
  bool qk_norm = false;  // An RMS norm over each query and key head, before rotation.
  // As config.json declares it, so that weights can be sized without their files.
  DType stored_type = DType::kF32;
  // Per layer. 0 is full attention; otherwise a token sees itself and the window - 1 before it.
  std::vector<int64_t> sliding_window;
  // [head_dim / 2], in radians per position. Pair i is channels (i, i + head_dim / 2).
  std::vector<double> rope_frequencies;
  double rope_magnitude = 1;  // YaRN's factor on the cosine and sine, of queries and keys alike.
  // From config.json and generation_config.json, ascending.
  std::vector<int32_t> end_tokens;
  // tokenizer_config.json's eos_token, which ends generation too.
  std::optional<std::string> end_token_text;
};

// Reads config.json and, where they exist, generation_config.json and tokenizer_config.json. Throws
// kBadInput, naming the file and the key, for a bad value or an unsupported model.
ModelSpec LoadModelSpec(ModelFiles& files);

}  // namespace longhaul
