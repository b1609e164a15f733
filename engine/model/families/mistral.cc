// Mistral: a Llama without biases, which may have a sliding window.
#include "engine/model/families/family.h"
#include "engine/model/families/shared_keys.h"

namespace longhaul {
namespace {

void DescribeMistral(const ConfigObject& config, ModelSpec& spec) {
  ReadRope(config, spec);
  ReadWindowOfEveryLayer(config, spec);
}

}  // namespace

constinit const Family kMistralFamily = {
    .model_type = "mistral",
    .architecture = "MistralForCausalLM",
    .multimodal = {"mistral3", "Mistral3ForConditionalGeneration"},
    .defaults = {.intermediate = 14336, .kv_heads = 8, .max_positions = 131072, .end_token = 2},
    .describe = DescribeMistral};

}  // namespace longhaul
