// Where a model keeps its chat template and the special tokens that it names.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "engine/prompt/template/chat_template.h"
#include "io/json.h"
#include "io/model_files.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

using Json = nlohmann::ordered_json;

struct JsonFile {
  std::string path;
  Json root = Json::object();
};

[[noreturn]] void Refuse(const JsonFile& file, std::string_view reason) {
  throw Error(ErrorCode::kBadInput, fmt::format("{}: {}", file.path, reason));
}

// A missing file reads as an empty object.
JsonFile ReadObject(ModelFiles& files, const std::string& name) {
  const std::optional<ModelText> text = files.Read(name);
  if (!text) return {};
  JsonFile file{text->name, ParseJson(text->bytes, text->name)};
  if (!file.root.is_object()) Refuse(file, "expected a JSON object");
  return file;
}

// Null if `json` is no object or lacks the key.
const Json& Member(const Json& json, const char* key) {
  static const Json missing;
  const auto found = json.find(key);
  return found == json.end() ? missing : *found;
}

bool IsStandardToken(std::string_view key) {
  return key == "bos_token" || key == "eos_token" || key == "unk_token" || key == "sep_token" ||
         key == "pad_token" || key == "cls_token" || key == "mask_token";
}

// A token is a string, or an AddedToken object. Other keys end in "_token" too: add_bos_token.
void ReadTokens(const JsonFile& file, SpecialTokens& tokens) {
  const auto read = [&](const std::string& key, const Json& token) {
    const Json& text = token.is_object() ? Member(token, "content") : token;
    if (text.is_string()) {
      tokens[key] = text.get<std::string>();
    } else if (token.is_null()) {
      tokens.erase(key);
    } else if (IsStandardToken(key)) {
      Refuse(file, fmt::format(R"("{}" must be a string, an object with "content", or null)", key));
    }
  };
  for (const auto& item : file.root.items()) {
    if (item.key().ends_with("_token")) read(item.key(), item.value());
  }
  if (const Json& extra = Member(file.root, "extra_special_tokens"); extra.is_object()) {
    for (const auto& item : extra.items()) read(item.key(), item.value());
  }
}

SpecialTokens ReadSpecialTokens(ModelFiles& files, const JsonFile& config) {
  SpecialTokens tokens;
  ReadTokens(config, tokens);
  // As in `transformers`, the older file overrides a config of its own age, and is otherwise
  // unused.
  if (!config.root.contains("added_tokens_decoder")) {
    ReadTokens(ReadObject(files, "special_tokens_map.json"), tokens);
  }
  return tokens;
}

std::optional<std::string> EmbeddedSource(const JsonFile& config) {
  const Json& entry = Member(config.root, "chat_template");
  if (entry.is_null()) return std::nullopt;
  if (entry.is_string()) return entry.get<std::string>();
  if (!entry.is_array()) {
    Refuse(config, R"("chat_template" must be a string or a list of named templates)");
  }
  for (const Json& named : entry) {
    const Json& source = Member(named, "template");
    if (Member(named, "name") == "default" && source.is_string()) return source.get<std::string>();
  }
  Refuse(config, R"("chat_template" lists no template named "default")");
}

}  // namespace

std::optional<ChatTemplate> ChatTemplate::Load(ModelFiles& files) {
  const JsonFile config = ReadObject(files, "tokenizer_config.json");
  const std::optional<ModelText> own = files.Read("chat_template.jinja");
  const std::optional<std::string> source = own ? own->bytes : EmbeddedSource(config);
  if (!source) {
    // A multimodal model may have only its processor's template.
    const JsonFile processor = ReadObject(files, "chat_template.json");
    const std::optional<std::string> shared = EmbeddedSource(processor);
    if (!shared) return std::nullopt;
    return FromSource(*shared, processor.path, ReadSpecialTokens(files, config));
  }
  return FromSource(*source, own ? own->name : config.path + " (chat_template)",
                    ReadSpecialTokens(files, config));
}

}  // namespace longhaul
