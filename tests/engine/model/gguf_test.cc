// A model converted to GGUF, as llama.cpp's converter does it, is the model that it was.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "engine/model/sampling_defaults.h"
#include "engine/model/setup.h"
#include "io/quantised.h"
#include "longhaul/engine.h"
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

void AddTokenizer(const json& tokenizer, const std::string& splitter, GgufFile& file) {
  std::vector<std::string> tokens;
  std::vector<double> types;
  const auto add = [&](const std::string& token, size_t id, double type) {
    while (tokens.size() <= id) tokens.push_back("[PAD" + std::to_string(tokens.size()) + "]");
    types.resize(tokens.size(), 5);
    tokens[id] = token;
    types[id] = type;
  };
  const json& vocabulary = tokenizer["model"]["vocab"];
  for (const auto& item : vocabulary.items()) {
    add(item.key(), item.value(), item.key().starts_with("<0x") ? 6 : 1);
  }
  for (const json& token : tokenizer["added_tokens"]) {
    add(token["content"], token["id"], token["special"] ? 3 : 4);
  }
  std::vector<std::string> merges;
  std::vector<double> scores(tokens.size(), -1e9);
  for (const json& merge : tokenizer["model"]["merges"]) {
    std::string pair = merge.is_string()
                           ? merge.get<std::string>()
                           : merge[0].get<std::string>() + " " + merge[1].get<std::string>();
    merges.push_back(pair);
    double& score = scores[vocabulary[pair.erase(pair.find(' '), 1)]];
    score = std::max(score, -static_cast<double>(merges.size()));
  }
  file.values["tokenizer.ggml.tokens"] = tokens;
  file.values["tokenizer.ggml.token_type"] = types;
  file.values["tokenizer.ggml.model"] = splitter.empty() ? "llama" : "gpt2";
  if (splitter.empty()) {
    file.values["tokenizer.ggml.scores"] = scores;
  } else {
    file.values["tokenizer.ggml.pre"] = splitter;
    file.values["tokenizer.ggml.merges"] = merges;
  }
}

std::string GgufName(std::string name) {
  for (const auto& [ours, theirs] :
       std::vector<std::pair<std::string, std::string>>{{"model.embed_tokens", "token_embd"},
                                                        {"model.norm", "output_norm"},
                                                        {"lm_head", "output"},
                                                        {"model.layers", "blk"},
                                                        {"input_layernorm", "attn_norm"},
                                                        {"post_attention_layernorm", "ffn_norm"},
                                                        {"o_proj", "output"},
                                                        {"self_attn.", "attn_"},
                                                        {"mlp.", "ffn_"},
                                                        {"_proj", ""}}) {
    if (const size_t at = name.find(ours); at != name.npos) name.replace(at, ours.size(), theirs);
  }
  return name;
}

std::string Interleaved(const std::string& bytes, size_t rows, size_t dim) {
  const size_t size = bytes.size() / rows;
  std::string out;
  for (size_t head = 0; head < rows; head += dim) {
    for (size_t pair = 0; pair < dim / 2; ++pair) {
      for (const size_t row : {pair, pair + dim / 2})
        out += bytes.substr((head + row) * size, size);
    }
  }
  return out;
}

GgufFile Convert(const fs::path& folder) {
  const std::unique_ptr<ModelFiles> files = OpenModelFiles(folder, {});
  const ModelSpec spec = LoadModelSpec(*files);
  const json config = json::parse(Slurp(folder / "config.json"));
  const std::string architecture = spec.family == "mistral" ? "llama" : spec.family;
  GgufFile file = {.values = {{"general.architecture", architecture}}};
  const auto set = [&](const std::string& key, double value) {
    file.values[architecture + "." + key] = value;
  };
  set("block_count", spec.layers);
  set("embedding_length", spec.hidden);
  set("feed_forward_length", spec.intermediate);
  set("context_length", config["max_position_embeddings"]);
  set("attention.head_count", spec.heads);
  set("attention.head_count_kv", spec.kv_heads);
  set("attention.key_length", spec.head_dim);
  set("attention.layer_norm_rms_epsilon", spec.norm_epsilon);
  set("attention.sliding_window", spec.sliding_window[0]);
  set("rope.freq_base", config["rope_theta"]);

  const json scaling = config.value("rope_scaling", json::object());
  if (scaling.value("rope_type", "") == "llama3") {
    std::vector<float> divisors;
    for (const double frequency : spec.rope_frequencies) {
      const double share = 2.0 * static_cast<double>(divisors.size()) / spec.head_dim;
      divisors.push_back(std::pow(config["rope_theta"].get<double>(), -share) / frequency);
    }
    file.tensors["rope_freqs.weight"] = {
        DType::kF32,
        {spec.head_dim / 2},
        {reinterpret_cast<char*>(divisors.data()), 4 * divisors.size()}};
  } else if (!scaling.empty()) {
    file.values[architecture + ".rope.scaling.type"] = scaling["rope_type"].get<std::string>();
    set("rope.scaling.factor", scaling["factor"]);
    set("rope.scaling.original_context_length",
        scaling.value("original_max_position_embeddings", 0));
    set("rope.scaling.yarn_beta_fast", scaling.value("beta_fast", 32));
    set("rope.scaling.yarn_truncate", scaling.value("truncate", true));
  }

  for (const std::string& name : files->TensorNames()) {
    const TensorInfo& tensor = *files->Tensor(name);
    std::string bytes(tensor.bytes, '\0');
    files->ReadTensor(tensor, 0, std::as_writable_bytes(std::span(bytes)));
    if (architecture == "llama" &&
        (name.find("q_proj") != name.npos || name.find("k_proj") != name.npos)) {
      bytes = Interleaved(bytes, tensor.shape[0], spec.head_dim);
    }
    file.tensors[GgufName(name)] = {tensor.type, tensor.shape, bytes};
  }
  AddTokenizer(json::parse(Slurp(folder / "tokenizer.json")), "gpt-2", file);
  file.values["tokenizer.ggml.eos_token_id"] = double{TinyModel::kImEnd};
  file.values["tokenizer.chat_template"] =
      json::parse(Slurp(folder / "tokenizer_config.json"))["chat_template"].get<std::string>();
  return file;
}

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
    return Convert(dir / "model");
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
  constexpr std::array kTypes = {DType::kQ4K, DType::kQ6K, DType::kQ8, DType::kQ5K,
                                 DType::kQ4,  DType::kQ5,  DType::kQ4K};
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
    return LoadModelSpec(*Open(file)).rope_magnitude;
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
