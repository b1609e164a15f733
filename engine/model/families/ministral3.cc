// Ministral 3: a Mistral whose queries grow with their position.
#include <optional>
#include <string>

#include "engine/model/families/family.h"
#include "engine/model/families/shared_keys.h"

namespace longhaul {
namespace {

// What transformers assumes for a configuration that describes no RoPE.
constexpr const char* kUsualMinistralRope = R"({"rope_parameters": {"rope_type": "yarn",
    "rope_theta": 1e6, "factor": 16, "original_max_position_embeddings": 16384, "mscale": 1,
    "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1}})";

QueryGrowth ReadQueryGrowth(const ConfigObject& config) {
  constexpr std::string_view kPeriodKey = "original_max_position_embeddings";
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    const std::optional<ConfigObject> rope = config.Object(key);
    const double beta = rope ? rope->Number("llama_4_scaling_beta", 0, 100).value_or(0) : 0;
    if (!rope || beta == 0) continue;
    const std::optional<int64_t> period =
        (config.Has(kPeriodKey) ? config : *rope).Integer(kPeriodKey, 1, kMaxModelTokens);
    if (!period) rope->Reject(kPeriodKey, "llama_4_scaling_beta needs it");
    return {beta, *period};
  }
  return {};
}

void DescribeMinistral3(const ConfigObject& config, ModelSpec& spec) {
  const ConfigObject rope = config.Has("rope_parameters") || config.Has("rope_scaling")
                                ? config
                                : ConfigObject::Parse(kUsualMinistralRope, "Ministral's defaults");
  ReadRope(rope, spec);
  ReadWindowOfEveryLayer(config, spec);
  const QueryGrowth growth = ReadQueryGrowth(rope);
  for (LayerSpec& layer : spec.layers) layer.attention.query_growth = growth;
}

// Mistral Small 3 has this architecture too, with neither scaling nor growth.
void TranslateMinistral3(GgufConfig& file) {
  if (!file.Has("rope_scaling")) file.Set("rope_scaling/rope_type", std::string("default"));
  file.Copy("attention.temperature_scale", "rope_scaling/llama_4_scaling_beta");
  file.Copy("rope.scaling.original_context_length",
            "rope_scaling/original_max_position_embeddings");
  file.Copy("rope.scaling.yarn_log_multiplier", "rope_scaling/mscale_all_dim");
  file.Set("rope_scaling/mscale", 1.0);  // No key holds it, and llama.cpp assumes the same.
}

}  // namespace

constinit const Family kMinistral3Family = {
    .model_type = "ministral3",
    .architecture = "Ministral3ForCausalLM",
    .defaults = {.layers = 34,
                 .intermediate = 14336,
                 .kv_heads = 8,
                 .head_dim = 128,
                 .vocab = 131072,
                 .max_positions = 262144,
                 .norm_epsilon = 1e-5,
                 .end_token = 2},
    .gguf = {.architecture = "mistral3", .interleaved = true, .translate = TranslateMinistral3},
    .describe = DescribeMinistral3};

}  // namespace longhaul
