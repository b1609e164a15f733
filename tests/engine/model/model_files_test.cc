// A model's files, whole and faulty, as the public API meets them.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "longhaul/engine.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/tiny_model.h"

namespace longhaul::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Le;
using ::testing::SizeIs;

constexpr int64_t kAnswerTokens = 12;

std::string Text(size_t bytes) {
  std::string text;
  for (int line = 1; text.size() < bytes; ++line) {
    text += fmt::format("Crate {} weighs {} kg.\n", line, line * line % 97);
  }
  return text.substr(0, bytes);
}

class ModelFolder : public ::testing::Test {
 protected:
  ModelFolder() {
    config_.model.path = dir_ / "model";
    config_.model.device = "cpu";
    config_.cache.dir = dir_ / "cache";
    config_.sampling.max_tokens = kAnswerTokens;
    config_.sampling.ignore_eos = true;
  }

  void Write(const TinyModel& model) const {
    std::filesystem::remove_all(config_.model.path);
    WriteTinyModel(model, config_.model.path);
  }

  Answer Generate(const std::string& prompt = Text(40)) const {
    return Engine(config_).Generate(prompt, {}, {.prompt_logprobs = true});
  }

  // Those of a long prompt, and then of its continuation.
  std::vector<float> Logprobs(const TinyModel& model) const {
    Write(model);
    Answer answer = Generate(Text(400));
    answer.prompt_logprobs.insert(answer.prompt_logprobs.end(), answer.logprobs.begin(),
                                  answer.logprobs.end());
    return answer.prompt_logprobs;
  }

  template <typename... Parts>
  void ExpectRefused(const Parts&... parts) const {
    EXPECT_THAT([&] { Generate(); }, Fails(ErrorCode::kBadInput, parts...));
  }

  void RetrieveEarly() {
    config_.attention.exact_tokens = 256;
    config_.attention.sink_tokens = 32;
    config_.attention.window_tokens = 64;
    config_.attention.top_k = 4;
    config_.attention.tail_tokens = 32;
    config_.attention.reread_tokens = 64;
  }

  TempDir dir_;
  Config config_;
};

TEST_F(ModelFolder, EverySpellingOfRopeGivesTheSameLogits) {
  const auto spelt = [&](const std::string& patch) { return Logprobs({.config_patch = patch}); };
  const std::vector<float> unscaled = spelt(R"({"rope_theta": 500})");
  EXPECT_NE(unscaled, spelt("{}"));
  EXPECT_EQ(unscaled, spelt(R"({"rope_theta": 500, "rope_scaling": null})"));
  EXPECT_EQ(unscaled, spelt(R"({"rope_parameters": {"rope_type": "default", "rope_theta": 500}})"));

  for (const char* scaling : {
           R"("linear", "factor": 4)",
           R"("yarn", "factor": 16, "original_max_position_embeddings": 128)",
           R"("llama3", "factor": 8, "original_max_position_embeddings": 128,
              "low_freq_factor": 1, "high_freq_factor": 4)",
       }) {
    SCOPED_TRACE(scaling);
    const std::string body = scaling + std::string("}}");
    const auto scaled = spelt(R"({"rope_theta": 500, "rope_scaling": {"type": )" + body);
    EXPECT_NE(scaled, unscaled);
    EXPECT_EQ(scaled, spelt(R"({"rope_theta": 500, "rope_scaling": {"rope_type": )" + body));
    EXPECT_EQ(
        scaled,
        Logprobs({.config_patch = R"({"rope_parameters": {"rope_theta": 500, "rope_type": )" + body,
                  .omit_keys = {"rope_theta"}}));
  }
}

TEST_F(ModelFolder, MissingAndNullKeysGiveTheLogitsOfTheirDefaults) {
  const std::vector<float> stated =
      Logprobs({.kv_heads = 4, .config_patch = R"({"rms_norm_eps": 1e-6})"});
  const std::vector<std::string> keys = {
      "architectures", "num_key_value_heads", "head_dim",    "hidden_act",
      "rms_norm_eps",  "rope_theta",          "torch_dtype", "max_position_embeddings",
      "eos_token_id",  "tie_word_embeddings"};
  std::string nulls = R"({"rope_scaling": null)";
  for (const std::string& key : keys) nulls += fmt::format(R"(, "{}": null)", key);
  EXPECT_EQ(Logprobs({.kv_heads = 4, .omit_keys = keys}), stated);
  EXPECT_EQ(Logprobs({.kv_heads = 4, .config_patch = nulls + "}"}), stated);
}

TEST_F(ModelFolder, WindowThatIsNullAbsentOffOrLongerThanTheTextIsFullAttention) {
  const auto mistral = [&](const char* patch) {
    return Logprobs({.family = "mistral", .config_patch = patch});
  };
  const std::vector<float> full = Logprobs({.family = "llama"});
  EXPECT_EQ(mistral("{}"), full);
  EXPECT_EQ(mistral(R"({"sliding_window": null})"), full);
  EXPECT_EQ(mistral(R"({"sliding_window": 50, "use_sliding_window": false})"), full);
  EXPECT_EQ(mistral(R"({"sliding_window": 1000})"), full);
  EXPECT_NE(mistral(R"({"sliding_window": 50})"), full);
}

TEST_F(ModelFolder, UnsupportedModelsAreRefusedByName) {
  Write({.family = "gemma2"});
  ExpectRefused("config.json", "gemma2");
  Write({.config_patch = R"({"rope_scaling": {"type": "longrope"}})"});
  ExpectRefused("config.json", "longrope");
}

TEST_F(ModelFolder, MissingTensorIsNamed) {
  for (const char* tensor : {"lm_head.weight", "model.embed_tokens.weight", "model.norm.weight",
                             "model.layers.1.self_attn.k_proj.bias"}) {
    Write({.family = "qwen2", .omit_tensors = {tensor}});
    ExpectRefused(tensor);
  }
  Write({.config_patch = R"({"num_hidden_layers": 3})"});
  ExpectRefused("model.layers.2.");
}

TEST_F(ModelFolder, TensorOfTheWrongShapeIsNamed) {
  Write({.config_patch = R"({"intermediate_size": 128})"});
  ExpectRefused("model.layers.0.mlp.", "96", "128");
  Write({.config_patch = R"({"num_key_value_heads": 4})"});
  ExpectRefused("model.layers.0.self_attn.k_proj.weight");
  Write({.tied = true, .config_patch = R"({"vocab_size": 300})"});
  ExpectRefused("model.embed_tokens.weight", "300", "320");
}

TEST_F(ModelFolder, TensorsThatGoUnusedGetANotice) {
  const auto notices_of = [&](const TinyModel& model) {
    Write(model);
    std::vector<std::string> notices;
    Engine(config_, {.on_notice = [&](std::string_view text) { notices.emplace_back(text); }})
        .Generate("a");
    return notices;
  };
  EXPECT_THAT(notices_of({.tied = true, .store_tied_head = true}), ElementsAre());
  EXPECT_THAT(notices_of({.config_patch = R"({"tie_word_embeddings": true})"}),
              ElementsAre(HasSubstr("lm_head.weight unlike its embedding")));
  EXPECT_THAT(notices_of({.config_patch = R"({"num_hidden_layers": 1})"}),
              ElementsAre(HasSubstr("model.layers.1.input_layernorm.weight and 8 more")));
}

TEST_F(ModelFolder, DamagedShardIsNamed) {
  const std::string name = "model-00002-of-00003.safetensors";
  const std::filesystem::path shard = dir_ / "model" / name;
  Write({.shards = 3});
  std::filesystem::resize_file(shard, std::filesystem::file_size(shard) - 1);
  ExpectRefused(name);
  dir_.Write("model/" + name, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n");
  ExpectRefused(name, "LFS");
  std::filesystem::remove(shard);
  ExpectRefused(name);
}

TEST_F(ModelFolder, EndTokenOfAnyOfTheThreeFilesStopsGeneration) {
  // A continuation that starts with a letter can be stopped by a token's text too.
  Write({});
  std::string prompt;
  int32_t first = 0;
  for (size_t bytes = 1; first < 'a' || first > 'z'; ++bytes) {
    ASSERT_LT(bytes, 200);
    prompt = Text(bytes);
    first = Generate(prompt).tokens.at(0);
  }
  config_.sampling.ignore_eos = false;
  ASSERT_GT(Generate(prompt).tokens.size(), 1);

  for (int file = 0; file < 3; ++file) {
    SCOPED_TRACE(file);
    const auto ids = [&](bool here) {
      return fmt::format(R"({{"eos_token_id": [258, {}]}})", here ? first : TinyModel::kImStart);
    };
    Write({.config_patch = ids(file == 0)});
    dir_.Write("model/generation_config.json", ids(file == 1));
    if (file == 2) {
      dir_.Write("model/tokenizer_config.json",
                 fmt::format(R"({{"eos_token": "{}"}})", static_cast<char>(first)));
    }
    const Answer answer = Generate(prompt);
    EXPECT_THAT(answer.tokens, ElementsAre(first));
    EXPECT_EQ(answer.finish_reason, FinishReason::kStop);
    EXPECT_EQ(answer.text, "");
  }
}

TEST_F(ModelFolder, QueryAndKeyBiasesOf300StayFiniteWhileRetrieving) {
  RetrieveEarly();
  const auto finite = Each(AllOf(Ge(-100), Le(0)));
  for (const DType type : {DType::kBf16, DType::kF16}) {
    Write({.family = "qwen2", .type = type, .qk_bias = 300});
    const Answer raw = Generate(Text(900));
    EXPECT_THAT(raw.prompt_logprobs, AllOf(SizeIs(899), finite));
    EXPECT_THAT(raw.logprobs, AllOf(SizeIs(kAnswerTokens), finite));
    EXPECT_GT(raw.stats.host.hits + raw.stats.host.misses, 0);
    const Answer asked = Engine(config_).ReadText(Text(900)).Ask("What does crate 7 weigh?");
    EXPECT_THAT(asked.logprobs, AllOf(SizeIs(kAnswerTokens), finite));
  }
}

TEST_F(ModelFolder, NanIsAnErrorAndNothingIsStreamed) {
  RetrieveEarly();
  for (const char* tensor :
       {"lm_head.weight", "model.layers.0.mlp.gate_proj.weight",
        "model.layers.0.self_attn.q_proj.weight", "model.layers.1.self_attn.k_proj.weight",
        "model.layers.1.self_attn.v_proj.weight"}) {
    Write({.nan_tensor = tensor});
    for (const size_t bytes : {20, 600}) {
      SCOPED_TRACE(fmt::format("{}, {} tokens", tensor, bytes));
      std::string streamed;
      const auto generate = [&] {
        Engine(config_).Generate(Text(bytes), [&](std::string_view piece) { streamed += piece; });
      };
      EXPECT_THAT(generate, Fails(ErrorCode::kNumeric));
      EXPECT_EQ(streamed, "");
    }
  }
}

}  // namespace
}  // namespace longhaul::testing
