#include "engine/search/encoder/encoder_spec.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "engine/model/config_object.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

// Passages are shorter, and the scratch grows with it.
constexpr int64_t kMostTokens = 512;

std::optional<ConfigObject> ReadObject(ModelFiles& files, const std::string& file) {
  const std::optional<ModelText> text = files.Read(file);
  if (!text) return std::nullopt;
  return ConfigObject::Parse(text->bytes, text->name);
}

void ReadSentenceFiles(ModelFiles& files, EncoderSpec& spec) {
  if (const auto pooling = ReadObject(files, "1_Pooling/config.json")) {
    if (pooling->Bool("pooling_mode_cls_token").value_or(false)) {
      spec.head = EncoderSpec::Head::kFirst;
    } else if (!pooling->Bool("pooling_mode_mean_tokens").value_or(true)) {
      pooling->Reject("pooling_mode_mean_tokens",
                      "only the mean and the first token are supported");
    }
  }
  if (const auto limits = ReadObject(files, "sentence_bert_config.json")) {
    spec.most_tokens = std::min(
        spec.most_tokens, limits->Integer("max_seq_length", 8, 1 << 20).value_or(kMostTokens));
  }
  const auto settings = ReadObject(files, "config_sentence_transformers.json");
  if (const auto prompts = settings ? settings->Object("prompts") : std::nullopt) {
    spec.query_prefix = prompts->String("query").value_or("");
    spec.passage_prefix =
        prompts->String("document").value_or(prompts->String("passage").value_or(""));
  }
}

}  // namespace

EncoderSpec LoadEncoderSpec(ModelFiles& files, bool cross_encoder) {
  const std::optional<ConfigObject> file = ReadObject(files, "config.json");
  if (!file) throw Error(ErrorCode::kBadInput, fmt::format("{} has no config.json", files.name()));
  const ConfigObject& config = *file;
  const std::string type = config.String("model_type").value_or("");
  if (type != "bert" && type != "xlm-roberta") {
    config.Reject("model_type", "a search model must be bert or xlm-roberta");
  }
  if (config.String("hidden_act").value_or("gelu") != "gelu") {
    config.Reject("hidden_act", "only gelu is supported");
  }
  if (config.String("position_embedding_type").value_or("absolute") != "absolute") {
    config.Reject("position_embedding_type", "only absolute is supported");
  }
  const bool classifies = std::ranges::any_of(
      config.Strings("architectures"),
      [](const auto& name) { return name.ends_with("ForSequenceClassification"); });
  if (classifies != cross_encoder) {
    config.Reject("architectures", cross_encoder ? "a reranker must classify sequences"
                                                 : "that is a reranker, and no embedding model");
  }
  const auto count = [&](std::string_view key, int64_t least, int64_t most) {
    const std::optional<int64_t> value = config.Integer(key, least, most);
    if (!value) config.Reject(key, "the model needs it");
    return *value;
  };
  EncoderSpec spec = {
      .layers = count("num_hidden_layers", 1, 256),
      .hidden = count("hidden_size", 1, 1 << 14),
      .intermediate = count("intermediate_size", 1, 1 << 16),
      .heads = count("num_attention_heads", 1, 256),
      .vocab = count("vocab_size", 1, 1 << 22),
      .positions = count("max_position_embeddings", 16, 1 << 20),
      .token_types = count("type_vocab_size", 1, 16),
      .norm_epsilon = static_cast<float>(config.Number("layer_norm_eps", 0, 1).value_or(1e-12)),
      .roberta = type != "bert",
      .head = cross_encoder ? EncoderSpec::Head::kScore : EncoderSpec::Head::kMean};
  if (spec.hidden % spec.heads != 0) {
    config.Reject("num_attention_heads", "it must divide hidden_size");
  }
  if (spec.roberta) spec.first_position = config.Integer("pad_token_id", 0, 7).value_or(1) + 1;
  spec.most_tokens = std::min(kMostTokens, spec.positions - spec.first_position);
  if (!cross_encoder) ReadSentenceFiles(files, spec);
  return spec;
}

}  // namespace longhaul
