// A model converted to GGUF, as llama.cpp's converter does it, is the model that it was.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "engine/model/sampling_defaults.h"
#include "engine/model/setup.h"
#include "io/quantised.h"
#include "longhaul/engine.h"
#include "tests/engine/model/gguf_converter.h"
#include "tests/engine/model/recording.h"
#include "tests/engine/text/recorded.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/gguf_writer.h"

namespace longhaul::testing {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr ErrorCode kBad = ErrorCode::kBadInput;

class GgufModels : public ::testing::Test {
 protected:
  GgufModels() {
    config.model = {.device = "cpu", .threads = 2};
    config.cache.dir = dir / "cache";
    config.cache.persist = false;
    config.sampling.max_tokens = 6;
  }

  GgufFile Tiny(const TinyModel& model = {}) {
    fs::remove_all(dir / "model");
    WriteTinyModel(model, dir / "model");
    return ConvertToGguf(dir / "model");
  }

  const Config& With(const fs::path& model) {
    config.model.path = model;
    return config;
  }
  const Config& With(const GgufFile& file) { return With(dir.Write("m.gguf", file.Bytes())); }

  template <typename Model>
  std::vector<float> Ask(const Model& model) {
    return Engine(With(model), monitor).ReadText("The kettle is blue.").Ask("What is?").logprobs;
  }

  std::unique_ptr<ModelFiles> Open(const GgufFile& file) {
    Reporter reporter(monitor);
    return OpenModel(With(file), reporter);
  }

  // Those that end an answer, when they are added to the file's tokens with this type.
  std::vector<std::string> EndsAmong(const std::vector<std::string>& names, double type,
                                     GgufFile file) {
    auto& tokens = std::get<std::vector<std::string>>(file.values["tokenizer.ggml.tokens"]);
    auto& types = std::get<std::vector<double>>(file.values["tokenizer.ggml.token_type"]);
    tokens.insert(tokens.end(), names.begin(), names.end());
    types.resize(tokens.size(), type);
    std::vector<std::string> ends;
    for (const int32_t id : LoadModelSpec(*Open(file)).end_tokens) {
      if (id >= std::ssize(tokens) - std::ssize(names)) ends.push_back(tokens[id]);
    }
    return ends;
  }

  TempDir dir;
  Config config;
  std::vector<std::string> notices;
  Monitor monitor = {.on_notice = [this](std::string_view text) { notices.emplace_back(text); }};
};

TEST_F(GgufModels, OfEveryFamilyMatchTransformers) {
  config.model.isa = IsasToCompare().front();
  for (const Recording& recording : ReadRecordings("tests/engine/model/tiny_models.json")) {
    // The format has no window for only some layers.
    if (recording.name == "WindowOnUpperLayers" || recording.name == "WindowByLayerType") continue;
    // Nor has it a key for Gemma's scale of scores.
    if (recording.name == "Gemma3QueryScalar") continue;
    // Its Qwen3 has experts in every layer or in none.
    if (recording.name == "Qwen3MoeWithADenseLayer") continue;
    config.sampling.max_tokens = recording.max_tokens;
    const Answer answer = Engine(With(Tiny(recording.tiny)), monitor)
                              .Generate(recording.prompt, {}, {.prompt_logprobs = true});
    EXPECT_TRUE(recording.Matches(answer, config.model.isa)) << recording.name;
  }
  EXPECT_THAT(notices, ::testing::IsEmpty());
}

TEST_F(GgufModels, AnswerAsTheirFolderDoesWholeOrSplitUnderAnyName) {
  config.sampling.ignore_eos = true;
  GgufFile first = Tiny();
  const std::vector<float> expected = Ask(dir / "model");
  ASSERT_EQ(expected.size(), 6);
  EXPECT_EQ(Ask(dir.Write("blobs/sha256-0a1b", first.Bytes())), expected);

  GgufFile second = {.values = {{"split.no", 1.0}, {"split.count", 2.0}}};
  first.values["split.count"] = 2.0;
  while (second.tensors.size() < 9)
    second.tensors.insert(first.tensors.extract(first.tensors.begin()));
  const fs::path one = dir.Write("é m/m-00001-of-00002.gguf", first.Bytes());
  EXPECT_THAT([&] { Ask(one); }, Fails(kBad, "m-00002-of-00002.gguf is missing"));
  const fs::path two = dir.Write("é m/m-00002-of-00002.gguf", second.Bytes());
  for (const fs::path& path : {one, two, dir / "é m"}) EXPECT_EQ(Ask(path), expected) << path;

  EXPECT_THAT([&] { Ask(dir.Write("é m/renamed.gguf", first.Bytes())); },
              Fails(kBad, "part 1 of 2"));
  EXPECT_THAT([&] { Ask(dir / "é m"); }, Fails(kBad, "several models", "renamed.gguf"));
  EXPECT_THAT([&] { Ask(dir / "none.gguf"); }, Fails(kBad, "none.gguf", "No such file"));
}

// As in a Q4_K_M file, the parts of one product have different types.
TEST_F(GgufModels, OfMixedTypesComputeWhatTheirDecodedWeightsDo) {
  GgufFile quantised = Tiny({.hidden = 256, .intermediate = 256, .head_dim = 64});
  GgufFile decoded = quantised;
  constexpr std::array kTypes = {DType::kQ4K,   DType::kQ6K,      DType::kQ8,   DType::kQ5K,
                                 DType::kQ4,    DType::kQ5,       DType::kQ4K,  DType::kIq4Xs,
                                 DType::kQ3K,   DType::kQ5Offset, DType::kIq3S, DType::kQ2K,
                                 DType::kIq2Xs, DType::kMxfp4};
  std::mt19937 random(1);
  size_t count = 0;
  for (auto& [name, tensor] : quantised.tensors) {
    if (tensor.shape.size() == 1) continue;
    std::vector<float> floats(tensor.shape[0] * tensor.shape[1]);
    tensor.type = kTypes[count++ % kTypes.size()];
    tensor.bytes = RandomBlocks(tensor.type, std::ssize(floats), 1.0F / 16, random);
    DecodeRow(tensor.type, reinterpret_cast<const std::byte*>(tensor.bytes.data()), floats);
    decoded.tensors[name] = {
        DType::kF32, tensor.shape, {reinterpret_cast<char*>(floats.data()), 4 * floats.size()}};
  }
  const auto logprobs = [&](const GgufFile& file) {
    return Engine(With(file), monitor)
        .Generate("The miller mended the gate before dawn.", {}, {.prompt_logprobs = true})
        .prompt_logprobs;
  };
  // Inputs of 8 bits err by about 0.6% in each of nine products, and logits spread by about 1.
  const std::vector<float> ours = logprobs(quantised);
  EXPECT_THAT(ours, ::testing::Pointwise(::testing::FloatNear(0.08), logprobs(decoded)));
  EXPECT_GT(std::ranges::max(ours) - std::ranges::min(ours), 2);

  config.model.weights = "q4";
  EXPECT_EQ(logprobs(quantised), ours);
  EXPECT_THAT(notices, ::testing::ElementsAre(::testing::HasSubstr("quantised already")));
}

TEST_F(GgufModels, HaveTheTokenizersThatTheyWereConvertedFrom) {
  for (const auto& [family, splitter] : {std::pair("smollm2", "smollm"),
                                         {"llama3", "llama-bpe"},
                                         {"qwen", "qwen2"},
                                         {"tekken", "tekken"},
                                         {"tekken", "pixtral"},
                                         {"phi4", "gpt-4o"},
                                         {"llama2", ""}}) {
    SCOPED_TRACE(family);
    GgufFile file = Tiny();
    file.values.erase("tokenizer.ggml.eos_token_id");
    AddTokenizer(json::parse(FamilyJson(family)), splitter, file);
    const std::vector<int32_t> marks = LoadFamily(family).EncodeText("").ids;
    if (!marks.empty()) file.values["tokenizer.ggml.bos_token_id"] = static_cast<double>(marks[0]);
    Reporter reporter({});
    ExpectRecordedSamples(LoadTokenizer(*OpenModel(With(file), reporter)), family);
  }
}

TEST_F(GgufModels, SplitWordsAsLlamaCppDoes) {
  const json recorded = json::parse(Slurp("tests/engine/model/splitters.json"));
  GgufFile file = Tiny();
  file.values.erase("tokenizer.ggml.eos_token_id");
  file.values.erase("tokenizer.ggml.token_type");
  file.values["tokenizer.ggml.tokens"] = recorded["tokens"].get<std::vector<std::string>>();
  file.values["tokenizer.ggml.merges"] = recorded["merges"].get<std::vector<std::string>>();
  file.values["tokenizer.ggml.bos_token_id"] = static_cast<double>(recorded["tokens"].size() - 1);
  for (const json& splitter : recorded["splitters"]) {
    for (const std::string name : splitter["names"]) {
      file.values["tokenizer.ggml.pre"] = name;
      if (name.empty()) file.values.erase("tokenizer.ggml.pre");
      const Tokenizer tokenizer = LoadTokenizer(*Open(file));
      json ids;
      for (const std::string text : recorded["samples"]) {
        ids.push_back(tokenizer.EncodeText(text).ids);
      }
      EXPECT_EQ(ids, splitter["ids"]) << name;
    }
  }
  EXPECT_THAT(notices, ::testing::ElementsAre(::testing::HasSubstr("has no tokenizer.ggml.pre")));
}

TEST_F(GgufModels, EndAtTheUsualEndTokensWhateverTheirType) {
  const std::vector<std::string> ends = {"</s>",  "<|end|>",      "<｜end▁of▁sentence｜>",
                                         "<EOT>", "<|file_sep|>", "<end_of_turn>"};
  const GgufFile file = Tiny();
  for (const double type : {1, 3, 4}) EXPECT_EQ(EndsAmong(ends, type, file), ends) << type;
  EXPECT_THAT(EndsAmong({"<s>", "<|end", "end", "</s> <eos>"}, 3, file), ::testing::IsEmpty());
}

TEST_F(GgufModels, GoOnPastAnEndTokenThatTheirVocabularyUsesOtherwise) {
  using ::testing::ElementsAre;
  GgufFile file = Tiny();
  EXPECT_THAT(EndsAmong({"<|end|>", "<|return|>", "<|call|>"}, 3, file),
              ElementsAre("<|return|>", "<|call|>"));
  EXPECT_THAT(EndsAmong({"<|end|>", "<|calls|>", "<|flush|>"}, 3, file),
              ElementsAre("<|calls|>", "<|flush|>"));
  EXPECT_THAT(EndsAmong({"<|end|>", "<|return|>"}, 3, file), ElementsAre("<|end|>", "<|return|>"));
  EXPECT_THAT(EndsAmong({"</s>", "<|tool_response>"}, 1, file), ElementsAre("<|tool_response>"));

  file.values["tokenizer.ggml.fim_pad_token_id"] = TinyModel::kTokens + 1.0;
  EXPECT_THAT(EndsAmong({"<PAD>", "<filler>"}, 3, file), ElementsAre("<filler>"));
}

TEST_F(GgufModels, TakeAMistypedEndOfTurnAsAControlToken) {
  GgufFile file = Tiny();
  file.values.erase("tokenizer.ggml.eos_token_id");
  const std::vector<int32_t> as_text = LoadTokenizer(*Open(file)).EncodeText("<|im_end|>").ids;
  for (const double type : {1, 4}) {
    std::get<std::vector<double>>(file.values["tokenizer.ggml.token_type"])[TinyModel::kImEnd] =
        type;
    EXPECT_THAT(LoadModelSpec(*Open(file)).end_tokens, ::testing::Contains(TinyModel::kImEnd));
    const Tokenizer tokenizer = LoadTokenizer(*Open(file));
    EXPECT_THAT(tokenizer.EncodePrompt("<|im_end|>", {}).ids,
                ::testing::ElementsAre(TinyModel::kImEnd));
    EXPECT_EQ(tokenizer.EncodeText("<|im_end|>").ids, as_text);
  }
}

TEST_F(GgufModels, HaveTheirOwnSamplingSettings) {
  GgufFile file = Tiny();
  EXPECT_EQ(LoadModelSampling(*Open(file)).temperature, 0);
  file.values["general.sampling.temp"] = 0.5;
  file.values["general.sampling.top_k"] = 20.0;
  file.values["general.sampling.top_p"] = 0.75;
  file.values["general.sampling.min_p"] = 0.125;
  file.values["general.sampling.penalty_repeat"] = 1.25;
  const SamplingSettings own = LoadModelSampling(*Open(file));
  EXPECT_EQ(std::tuple(own.temperature, own.top_k, own.top_p, own.min_p, own.repetition_penalty),
            std::tuple(0.5, 20, 0.75, 0.125, 1.25));
}

TEST_F(GgufModels, HaveTheYarnMagnitudeOfTheirFolder) {
  const GgufFile plain = Tiny();
  const auto magnitude = [&](const char* type, const std::map<std::string, double>& keys) {
    GgufFile file = plain;
    file.values["llama.rope.scaling.type"] = type;
    file.values["llama.rope.scaling.factor"] = 4.0;
    for (const auto& [key, value] : keys) file.values["llama.rope.scaling." + key] = value;
    return LoadModelSpec(*Open(file)).layers[0].attention.rope.magnitude;
  };
  EXPECT_NEAR(magnitude("yarn", {}), 1.13863, 1e-5);
  // The converter writes both attn_factor and attention_factor under this key.
  EXPECT_NEAR(magnitude("yarn", {{"yarn_attn_factor", 0.87825}}), 1, 1e-5);
  EXPECT_EQ(magnitude("yarn", {{"yarn_attn_factor", 1.25}}), 1.25);
  EXPECT_EQ(magnitude("yarn", {{"yarn_attn_factor", 1}}), 1);

  EXPECT_NEAR(magnitude("yarn", {{"attn_factor", 0.87825}}), 1, 1e-5);
  EXPECT_NEAR(magnitude("yarn", {{"attn_factor", 0.87825}, {"yarn_attn_factor", 0.87825}}), 1,
              1e-5);
  for (const char* type : {"linear", "none"}) {
    EXPECT_EQ(magnitude(type, {{"attn_factor", 1.25}}), 1.25) << type;
  }
}

TEST_F(GgufModels, OfGemmasLargestDepthScaleScoresByHiddenOverHeads) {
  GgufFile file = Tiny({.family = "gemma3_text", .head_dim = 64});
  EXPECT_EQ(LoadModelSpec(*Open(file)).layers[0].attention.scale, 0.125);
  file.values["gemma3.block_count"] = 62.0;
  EXPECT_EQ(LoadModelSpec(*Open(file)).layers[0].attention.scale, 0.25);
}

TEST_F(GgufModels, OfPhi3DropTheSpaceAfterAMarker) {
  const auto ids = [&](const char* family, const char* prompt) {
    GgufFile file = Tiny({.family = family});
    file.values.erase("tokenizer.ggml.eos_token_id");
    json tokenizer = json::parse(FamilyJson("llama2"));
    tokenizer["added_tokens"].push_back(
        {{"content", "<|user|>"}, {"id", tokenizer["model"]["vocab"].size()}, {"special", true}});
    AddTokenizer(tokenizer, "", file);
    return LoadTokenizer(*Open(file)).EncodePrompt(prompt, {}).ids;
  };
  EXPECT_EQ(ids("phi3", "<|user|>\nthe"), ids("phi3", "<|user|>the"));
  EXPECT_NE(ids("phi3", "<s>\nthe"), ids("phi3", "<s>the"));
  EXPECT_NE(ids("llama", "<|user|>\nthe"), ids("llama", "<|user|>the"));
}

TEST_F(GgufModels, OfVariantsThatComputeOtherwiseAreRefusedByKey) {
  const auto with = [&](const char* family, const char* key, const GgufFile::Value& value) {
    GgufFile file = Tiny({.family = family});
    file.values[key] = value;
    return [this, file] { Ask(file); };
  };
  EXPECT_THAT(with("granite", "general.architecture", "granitehybrid"),
              Fails(kBad, "granitehybrid"));
  EXPECT_THAT(with("granite", "granite.attention.head_count_kv", std::vector{2.0, 0.0}),
              Fails(kBad, "m.gguf", "granite.attention.head_count_kv differs between layers"));
  EXPECT_THAT(with("granite", "granite.attention.sliding_window", 8.0),
              Fails(kBad, "sliding_window"));
  EXPECT_THAT(with("gemma3_text", "gemma3.final_logit_softcapping", 30.0),
              Fails(kBad, "m.gguf", "final_logit_softcapping"));
  EXPECT_THAT(with("ministral3", "mistral3.attention.causal", 0.0), Fails(kBad, "causal"));
  EXPECT_THAT(with("phi3", "phi3.rope.dimension_count", 32.0), Fails(kBad, "dimension_count"));
}

TEST_F(GgufModels, ThatCannotRunAreRefusedWithTheCause) {
  const GgufFile good = Tiny();
  const auto with = [&](const std::string& key, const std::optional<GgufFile::Value>& value) {
    GgufFile file = good;
    file.values.erase(key);
    if (value) file.values[key] = *value;
    return [this, file] { Ask(file); };
  };
  EXPECT_THAT(with("general.architecture", "gemma2"), Fails(kBad, "m.gguf", "gemma2", "qwen3"));
  EXPECT_THAT(with("llama.expert_count", 8.0), Fails(kBad, "mixture of experts"));
  EXPECT_THAT(with("llama.block_count", {}), Fails(kBad, "no llama.block_count"));
  EXPECT_THAT(with("llama.block_count", 3.0), Fails(kBad, "m.gguf", "layers.2"));
  EXPECT_THAT(with("llama.rope.freq_base", NAN), Fails(kBad, "freq_base is nan"));
  EXPECT_THAT(with("llama.rope.dimension_count", 8.0), Fails(kBad, "dimension_count"));
  EXPECT_THAT(with("llama.rope.scaling.type", "longrope"), Fails(kBad, "m.gguf", "longrope"));
  EXPECT_THAT(with("tokenizer.ggml.model", "bert"), Fails(kBad, "bert"));
  EXPECT_THAT(with("tokenizer.ggml.pre", "falcon"), Fails(kBad, "falcon", "llama-bpe"));
  EXPECT_THAT(with("tokenizer.ggml.eos_token_id", 1e6), Fails(kBad, "eos_token_id is 1000000"));
  EXPECT_THAT(with("tokenizer.chat_template", "\xFF"), Fails(kBad, "not UTF-8"));
  EXPECT_THAT(with("tokenizer.chat_template", {}), Fails(kBad, "no chat template"));
}

}  // namespace
}  // namespace longhaul::testing
