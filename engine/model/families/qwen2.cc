// Qwen2 and Qwen2.5, whose queries, keys and values always have biases.
#include "engine/model/families/family.h"
#include "engine/model/families/shared_keys.h"

namespace longhaul {
namespace {

void DescribeQwen2(const ConfigObject& config, ModelSpec& spec) {
  ReadRope(config, spec);
  ReadWindowOfUpperLayers(config, spec);
  for (LayerSpec& layer : spec.layers) layer.attention.qkv_bias = true;
}

}  // namespace

constinit const Family kQwen2Family = {
    .model_type = "qwen2",
    .architecture = "Qwen2ForCausalLM",
    .defaults = {.intermediate = 22016, .kv_heads = 32, .vocab = 151936, .max_positions = 32768},
    .gguf = {.architecture = "qwen2"},
    .describe = DescribeQwen2};

}  // namespace longhaul
