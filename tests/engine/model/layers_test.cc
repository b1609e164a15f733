// What layers that differ mean for the rest of the engine, where transformers has nothing to say.
#include <gmock/gmock.h>

#include <set>
#include <string>
#include <vector>

#include "engine/contexts/fingerprint.h"
#include "engine/model/setup.h"
#include "longhaul/engine.h"
#include "tests/engine/model/recording.h"
#include "tests/support/files.h"

namespace longhaul::testing {
namespace {

class Layers : public ::testing::Test {
 protected:
  Layers() {
    config.model = {.path = dir / "model", .device = "cpu", .threads = 1};
    config.cache.dir = dir / "cache";
    config.cache.persist = false;
    config.sampling.max_tokens = 6;
    config.sampling.ignore_eos = true;
  }

  // A text of 610 tokens is then far past exact attention, and a token attends to at most 160.
  void RetrieveEarly() {
    config.attention.exact_tokens = 128;
    config.attention.sink_tokens = 32;
    config.attention.window_tokens = 32;
    config.attention.top_k = 2;
    config.attention.tail_tokens = 16;
    config.attention.reread_tokens = 0;
  }

  std::vector<float> Logprobs(const TinyModel& model) {
    WriteTinyModel(model, dir / "model");
    return Engine(config, monitor).Generate(recordings.front().prompt).logprobs;
  }

  uint64_t Fingerprint(const TinyModel& model) {
    WriteTinyModel(model, dir / "model");
    Reporter reporter({});
    return ModelFingerprint(longhaul::Setup(config, reporter, {}), 1);
  }

  static TinyModel Ministral(const std::string& beta, const std::string& period) {
    return {.family = "ministral3",
            .config_patch = R"({"rope_parameters": {"llama_4_scaling_beta": )" + beta +
                            R"(, "original_max_position_embeddings": )" + period + "}}"};
  }

  const std::vector<Recording> recordings = ReadRecordings("tests/engine/model/tiny_models.json");
  TempDir dir;
  Config config;
  std::vector<std::string> notices;
  Monitor monitor = {.on_notice = [this](std::string_view text) { notices.emplace_back(text); }};
};

TEST_F(Layers, QueriesGrowWithWhatIsAttendedToAndNotWithTheText) {
  EXPECT_NE(Logprobs(Ministral("0.5", "160")), Logprobs(Ministral("0", "160")));
  RetrieveEarly();
  config.attention.copy_heads = 1;  // Finding fewer takes exact attention, whose queries do grow.
  const std::vector<float> plain = Logprobs(Ministral("0", "160"));
  EXPECT_EQ(Logprobs(Ministral("0.5", "160")), plain);
  // Only a token that retrieves attends to more than 128.
  EXPECT_NE(Logprobs(Ministral("0.5", "128")), plain);
}

TEST_F(Layers, OfEveryKindRetrieveToTheSameBitsWhateverTheCacheAndTheDrafts) {
  const std::set<std::string> names = {"Granite4WithoutRope", "SmolLm3", "Gemma3ByLayerType",
                                       "Phi4PartialRotary", "Ministral3"};
  RetrieveEarly();
  config.speculation.mode = "off";
  const Config roomy = config;
  size_t found = 0;
  for (const Recording& recording : recordings) {
    if (!names.contains(recording.name)) continue;
    ++found;
    config = roomy;
    const std::vector<float> expected = Logprobs(recording.tiny);
    ASSERT_EQ(expected.size(), 6);
    config.Set("cache.host", "4 blocks");
    config.speculation.mode = Config().speculation.mode;
    config.model.threads = 2;
    EXPECT_EQ(Logprobs(recording.tiny), expected) << recording.name;
  }
  EXPECT_EQ(found, names.size());
}

TEST_F(Layers, VisionTensorsGetNoNoticeUnlikeOtherUnusedOnes) {
  Logprobs(
      {.family = "gemma3_text", .tied = true, .store_tied_head = true, .multimodal = "gemma3"});
  EXPECT_THAT(notices, ::testing::IsEmpty());
  Logprobs({.family = "gemma3_text",
            .config_patch = R"({"num_hidden_layers": 1})",
            .multimodal = "gemma3"});
  EXPECT_THAT(notices,
              ::testing::ElementsAre(::testing::HasSubstr("language_model.model.layers.1.")));
}

TEST_F(Layers, EveryParameterThatTheWeightsDoNotShowChangesTheFingerprint) {
  const auto patched = [](const char* family, const char* patch) {
    return TinyModel{.family = family, .config_patch = patch};
  };
  std::set<uint64_t> seen;
  for (const TinyModel& model :
       {patched("llama", "{}"), patched("llama", R"({"hidden_act": "gelu_pytorch_tanh"})"),
        patched("granite", "{}"), patched("granite", R"({"attention_multiplier": 0.5})"),
        patched("granite", R"({"embedding_multiplier": 2})"),
        patched("granite", R"({"embedding_multiplier": 2, "residual_multiplier": 2})"),
        patched("granite", R"({"logits_scaling": 2})"),
        patched("granite", R"({"position_embedding_type": "nope"})"),
        patched("smollm3", R"({"no_rope_layers": [1, 0]})"),
        patched("smollm3", R"({"no_rope_layers": [0, 1]})"),
        patched("gemma3_text", R"({"sliding_window_pattern": 2})"),
        patched("gemma3_text", R"({"sliding_window_pattern": 2, "rope_theta": 500})"),
        patched("gemma3_text", R"({"sliding_window_pattern": 2, "norms_include_one": true})"),
        patched("phi3", R"({"partial_rotary_factor": 0.5})"), Ministral("0.1", "64"),
        Ministral("0.2", "64"), Ministral("0.1", "128")}) {
    EXPECT_TRUE(seen.insert(Fingerprint(model)).second) << model.family << model.config_patch;
  }
  // A family's name is no part of it.
  EXPECT_EQ(Fingerprint(Ministral("0", "64")), Fingerprint({}));
}

}  // namespace
}  // namespace longhaul::testing
