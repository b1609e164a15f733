#include <fmt/format.h>
#include <gmock/gmock.h>

#include <map>
#include <string>
#include <vector>

#include "longhaul/engine.h"
#include "tests/support/files.h"

namespace longhaul {
namespace {

using ::testing::HasSubstr;

// A model's dimensions, as its makers publish them.
struct Published {
  std::string id;
  std::string type;
  std::string architecture;
  int64_t layers;
  int64_t hidden;
  int64_t intermediate;
  int64_t heads;
  int64_t kv_heads;
  int64_t vocab;
  int64_t trained_tokens;
  double rope_theta;
  bool tied;
  std::string more;
};

const std::map<std::string, Published> kModels = {
    {"smollm2-135m",
     {"HuggingFaceTB/SmolLM2-135M-Instruct", "llama", "Llama", 30, 576, 1536, 9, 3, 49152, 8192,
      1e5, true}},
    {"smollm2-360m",
     {"HuggingFaceTB/SmolLM2-360M-Instruct", "llama", "Llama", 32, 960, 2560, 15, 5, 49152, 8192,
      1e5, true}},
    {"smollm2-1.7b",
     {"HuggingFaceTB/SmolLM2-1.7B-Instruct", "llama", "Llama", 24, 2048, 8192, 32, 32, 49152, 8192,
      1.3e5, true}},
    {"smollm3-3b",
     {"HuggingFaceTB/SmolLM3-3B", "smollm3", "SmolLM3", 36, 2048, 11008, 16, 4, 128256, 65536, 5e6,
      true}},
    {"granite-4.0-350m",
     {"ibm-granite/granite-4.0-350m", "granitemoehybrid", "GraniteMoeHybrid", 28, 1024, 2048, 16, 4,
      100352, 32768, 1e7, true,
      fmt::format(R"("num_local_experts": 0, "shared_intermediate_size": 2048,
          "position_embedding_type": "rope", "layer_types": [{}],)",
                  fmt::join(std::vector<std::string>(28, R"("attention")"), ", "))}},
    {"mistral-7b",
     {"mistralai/Mistral-7B-Instruct-v0.3", "mistral", "Mistral", 32, 4096, 14336, 32, 8, 32768,
      32768, 1e6, false, R"("sliding_window": null,)"}},
    {"llama-3.1-8b",
     {"meta-llama/Llama-3.1-8B-Instruct", "llama", "Llama", 32, 4096, 14336, 32, 8, 128256, 131072,
      5e5, false,
      R"("rope_scaling": {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0,
          "high_freq_factor": 4.0, "original_max_position_embeddings": 8192},)"}},
    {"qwen2-7b",
     {"Qwen/Qwen2-7B-Instruct", "qwen2", "Qwen2", 28, 3584, 18944, 28, 4, 152064, 32768, 1e6, false,
      R"("sliding_window": 131072, "use_sliding_window": false,)"}},
};

std::string ConfigJson(const Published& model) {
  return fmt::format(
      R"({{"model_type": "{}", "architectures": ["{}ForCausalLM"], "num_hidden_layers": {},
           "hidden_size": {}, "intermediate_size": {}, "num_attention_heads": {},
           "num_key_value_heads": {}, "vocab_size": {}, "max_position_embeddings": {},
           "rope_theta": {}, "tie_word_embeddings": {}, {} "torch_dtype": "bfloat16"}})",
      model.type, model.architecture, model.layers, model.hidden, model.intermediate, model.heads,
      model.kv_heads, model.vocab, model.trained_tokens, model.rope_theta, model.tied, model.more);
}

TEST(Presets, EveryShippedConfigLoadsAndIsPlanned) {
  constexpr int64_t kTokens = 100'000;
  size_t presets = 0;
  for (const auto& file : std::filesystem::directory_iterator("configs")) {
    SCOPED_TRACE(file.path());
    ++presets;
    ASSERT_TRUE(kModels.contains(file.path().stem())) << "add the model's dimensions to this test";
    const Published& model = kModels.at(file.path().stem());
    Config config = Config::FromFile(file.path());
    EXPECT_EQ(config.model.path, model.id);
    EXPECT_EQ(Config::FromPreset(file.path().stem().string()).model.path, model.id);

    const testing::TempDir dir;
    config.model.path = dir.Write("model/config.json", ConfigJson(model)).parent_path();
    config.cache.dir = dir / "cache";
    try {
      const Plan plan = PlanForTokens(config, kTokens);
      const bool exact = model.trained_tokens > kTokens;
      EXPECT_EQ(plan.retrieving.has_value(), exact);
      const int64_t kv_bytes =
          kTokens * model.layers * model.kv_heads * (model.hidden / model.heads) * 2 * 2;
      // A quarter of the lanes, and the others for the first 8K tokens and 13 later windows.
      const double share = exact ? 1 : 0.25 + 0.75 * (8 + 13) * 1024 / kTokens;
      EXPECT_NEAR(static_cast<double>(plan.kv_bytes) / static_cast<double>(kv_bytes), share, 0.02);
      EXPECT_LE(plan.memory_bytes, plan.memory_allowed_bytes);
      EXPECT_LE(plan.disk_bytes, plan.disk_allowed_bytes);
    } catch (const Error& error) {
      // On a small machine, an itemised refusal is the right plan for all but the smallest model.
      EXPECT_NE(file.path().stem(), "smollm2-135m") << error.what();
      EXPECT_EQ(error.code(), ErrorCode::kDoesNotFit) << error.what();
      EXPECT_THAT(error.what(), HasSubstr("allowed"));
      EXPECT_THAT(error.what(), ::testing::ContainsRegex("\n  .*[0-9] [KMGT]iB"));
    }
  }
  EXPECT_EQ(presets, kModels.size());
}

}  // namespace
}  // namespace longhaul
