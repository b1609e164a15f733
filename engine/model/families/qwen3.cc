// The dense Qwen3 models, which normalise each query and key head.
#include "engine/model/families/family.h"
#include "engine/model/families/shared_keys.h"

namespace longhaul {
namespace {

void DescribeQwen3(const ConfigObject& config, ModelSpec& spec) {
  ReadRope(config, spec);
  ReadWindowOfUpperLayers(config, spec);
  ReadAttentionBias(config, spec);
  for (LayerSpec& layer : spec.layers) layer.attention.qk_norm = true;
}

}  // namespace

constinit const Family kQwen3Family = {.model_type = "qwen3",
                                       .architecture = "Qwen3ForCausalLM",
                                       .defaults = {.intermediate = 22016,
                                                    .kv_heads = 32,
                                                    .head_dim = 128,
                                                    .vocab = 151936,
                                                    .max_positions = 32768},
                                       .gguf = {.architecture = "qwen3"},
                                       .describe = DescribeQwen3};

}  // namespace longhaul
