#include "engine/tokenizer/tokenizer_spec.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <optional>

#include "engine/common/utf8.h"
#include "engine/tokenizer/tokenizer_json.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

using Json = nlohmann::json;

// What ByteLevel's use_regex means: GPT-2's way of splitting.
constexpr std::string_view kByteLevelPattern =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// A value and its path from the root, for messages. A missing key reads as null.
class Node {
 public:
  Node(const Json* value, std::string path) : value_(value), path_(std::move(path)) {}

  bool absent() const { return value_ == nullptr || value_->is_null(); }

  Node operator[](const std::string& key) const {
    Expect(&Json::is_object, "an object");
    const auto found = value_->find(key);
    return {found == value_->end() ? nullptr : &*found, path_.empty() ? key : path_ + "." + key};
  }
  std::vector<Node> List() const {
    Expect(&Json::is_array, "a list");
    std::vector<Node> items;
    for (const Json& item : *value_) {
      items.emplace_back(&item, fmt::format("{}[{}]", path_, items.size()));
    }
    return items;
  }
  std::string String() const {
    Expect(&Json::is_string, "a string");
    return value_->get<std::string>();
  }
  int64_t Integer() const {
    Expect(&Json::is_number_integer, "an integer");
    return value_->get<int64_t>();
  }
  bool Bool(bool otherwise) const {
    if (absent()) return otherwise;
    Expect(&Json::is_boolean, "true or false");
    return value_->get<bool>();
  }
  // Refuses a value other than null and `neutral`.
  void RequireUnset(const Json& neutral) const {
    if (!absent() && *value_ != neutral) Unsupported();
  }

  void Expect(bool (Json::*is)() const noexcept, std::string_view kind) const {
    if (absent() || !(value_->*is)()) Fail(fmt::format("should be {}", kind));
  }
  [[noreturn]] void Unsupported() const {
    Fail(fmt::format("is {}, which is not supported (see docs/text.md)",
                     absent() ? "not set" : value_->dump()));
  }
  [[noreturn]] void Fail(std::string_view problem) const {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} {}", path_.empty() ? "the top level" : path_, problem));
  }

 private:
  const Json* value_;
  std::string path_;
};

// A stage of the pipeline as a flat list. A Sequence keeps its members under `list_key`.
std::vector<Node> Steps(const Node& stage, const std::string& list_key) {
  if (stage.absent()) return {};
  if (stage["type"].String() != "Sequence") return {stage};
  std::vector<Node> steps;
  for (const Node& member : stage[list_key].List()) {
    for (Node& step : Steps(member, list_key)) steps.push_back(std::move(step));
  }
  return steps;
}

std::string LiteralPattern(const Node& pattern) {
  if (pattern["String"].absent() || pattern["String"].String().empty()) pattern.Unsupported();
  return pattern["String"].String();
}

std::vector<Normalizer> ReadNormalizers(const Node& stage) {
  std::vector<Normalizer> normalizers;
  for (const Node& step : Steps(stage, "normalizers")) {
    const std::string type = step["type"].String();
    if (type == "NFC") {
      normalizers.push_back({.kind = Normalizer::Kind::kNfc});
    } else if (type == "Prepend") {
      normalizers.push_back({.kind = Normalizer::Kind::kPrepend, .to = step["prepend"].String()});
    } else if (type == "Replace") {
      normalizers.push_back(
          {Normalizer::Kind::kReplace, LiteralPattern(step["pattern"]), step["content"].String()});
    } else {
      step["type"].Unsupported();
    }
  }
  return normalizers;
}

SplitStep ReadSplit(const Node& step) {
  const std::string behavior = step["behavior"].String();
  const bool drop_gaps = behavior == "Removed" && step["invert"].Bool(false);
  const bool join_gaps = behavior == "MergedWithPrevious" && !step["invert"].Bool(false);
  if (behavior != "Isolated" && !drop_gaps && !join_gaps) step["behavior"].Unsupported();
  const Node pattern = step["pattern"];
  if (pattern["Regex"].absent())
    return {Regex::Literal(LiteralPattern(pattern)), drop_gaps, join_gaps};
  return {Regex(pattern["Regex"].String()), drop_gaps, join_gaps};
}

MarkSpacesStep ReadMetaspace(const Node& step) {
  using Prepend = MarkSpacesStep::Prepend;
  const std::string marker = step["replacement"].String();
  if (marker.empty() || CharBytes(marker[0]) != marker.size()) step["replacement"].Unsupported();
  // Older files have add_prefix_space alone.
  Prepend prepend = step["add_prefix_space"].Bool(true) ? Prepend::kAlways : Prepend::kNever;
  if (const Node scheme = step["prepend_scheme"]; !scheme.absent()) {
    const std::string name = scheme.String();
    if (name != "always" && name != "first" && name != "never") scheme.Unsupported();
    if (name == "never") prepend = Prepend::kNever;
    if (name == "first" && prepend == Prepend::kAlways) prepend = Prepend::kFirst;
  }
  return {marker, prepend, step["split"].Bool(true)};
}

// Returns whether the words are byte-level.
bool ReadPreTokenizer(const Node& stage, std::vector<PreTokenizerStep>& steps) {
  bool byte_level = false;
  for (const Node& step : Steps(stage, "pretokenizers")) {
    const std::string type = step["type"].String();
    if (byte_level) step.Fail(fmt::format("is {} after ByteLevel, which is not supported", type));
    if (type == "Split") {
      steps.emplace_back(ReadSplit(step));
    } else if (type == "Digits") {
      const bool single = step["individual_digits"].Bool(false);
      steps.emplace_back(SplitStep{Regex(single ? R"(\p{N})" : R"(\p{N}+)")});
    } else if (type == "Metaspace") {
      steps.emplace_back(ReadMetaspace(step));
    } else if (type == "ByteLevel") {
      byte_level = true;
      if (step["add_prefix_space"].Bool(true)) {
        steps.emplace_back(MarkSpacesStep{" ", MarkSpacesStep::Prepend::kAlways, false});
      }
      if (step["use_regex"].Bool(true)) steps.emplace_back(SplitStep{Regex(kByteLevelPattern)});
    } else {
      step["type"].Unsupported();
    }
  }
  return byte_level;
}

bool IsMarkup(std::string_view token) {
  return token.size() > 2 && ((token.front() == '<' && token.back() == '>') ||
                              (token.front() == '[' && token.back() == ']'));
}

void ReadAddedTokens(const Node& list, TokenizerSpec& spec) {
  if (list.absent()) return;
  std::vector<AddedToken> raw;
  std::vector<AddedToken> normalized;
  for (const Node& item : list.List()) {
    const std::string content = item["content"].String();
    if (content.empty()) continue;
    if (!spec.vocabulary.Find(content)) spec.vocabulary.Add(content, item["id"].Integer(), {});
    const bool special = item["special"].Bool(false);
    AddedToken token{.content = content,
                     .id = spec.vocabulary.Find(content).value(),
                     .control = special || IsMarkup(content),
                     .single_word = item["single_word"].Bool(false),
                     .strip_left = item["lstrip"].Bool(false),
                     .strip_right = item["rstrip"].Bool(false)};
    spec.vocabulary.Mark(token.id, token.control, special);
    if (item["normalized"].Bool(!special)) {
      token.content = spec.Normalize(content).text();
      if (token.content != content) spec.normalized_spellings[token.id] = token.content;
      if (!token.content.empty()) normalized.push_back(std::move(token));
    } else {
      raw.push_back(std::move(token));
    }
  }
  spec.raw_tokens = AddedTokens(std::move(raw));
  spec.normalized_tokens = AddedTokens(std::move(normalized));
}

BpeOptions ReadBpeOptions(const Node& model, const Vocabulary& vocabulary, bool byte_level) {
  model["dropout"].RequireUnset(0);
  model["continuing_subword_prefix"].RequireUnset("");
  model["end_of_word_suffix"].RequireUnset("");
  if (byte_level) model["byte_fallback"].RequireUnset(false);
  const Node unknown = model["unk_token"];
  return {.byte_level = byte_level,
          .byte_fallback = model["byte_fallback"].Bool(false),
          .ignore_merges = model["ignore_merges"].Bool(false),
          .fuse_unknown = model["fuse_unk"].Bool(false),
          .unknown = unknown.absent() ? std::nullopt : vocabulary.Find(unknown.String())};
}

void ReadPostProcessor(const Node& stage, TokenizerSpec& spec) {
  bool seen_text = false;
  for (const Node& step : Steps(stage, "processors")) {
    const std::string type = step["type"].String();
    if (type == "ByteLevel") continue;  // It only trims offsets.
    if (type != "TemplateProcessing" || seen_text) step["type"].Unsupported();
    for (const Node& piece : step["single"].List()) {
      if (!piece["Sequence"].absent()) {
        if (seen_text) step["single"].Unsupported();
        seen_text = true;
        continue;
      }
      const std::string name = piece["SpecialToken"]["id"].String();
      for (const Node& id : step["special_tokens"][name]["ids"].List()) {
        if (!spec.vocabulary.Has(id.Integer())) {
          id.Fail(fmt::format("is {}, which is no token's id", id.Integer()));
        }
        (seen_text ? spec.suffix_ids : spec.prefix_ids).push_back(id.Integer());
      }
    }
    if (!seen_text) step["single"].Unsupported();
  }
}

DecoderSpec ReadDecoder(const Node& stage) {
  const std::vector<Node> steps = Steps(stage, "decoders");
  if (steps.empty()) stage.Unsupported();
  // Takes the next step if it has this type. Only one order of steps can be streamed.
  size_t next = 0;
  const auto take = [&](std::string_view type) {
    return next < steps.size() && steps[next]["type"].String() == type ? &steps[next++] : nullptr;
  };
  DecoderSpec decoder;
  if (take("ByteLevel") != nullptr) {
    decoder.byte_level = true;
  } else if (const Node* metaspace = take("Metaspace")) {
    const MarkSpacesStep marks = ReadMetaspace(*metaspace);
    decoder.space_marker = marks.marker;
    decoder.strip_leading_space = marks.prepend != MarkSpacesStep::Prepend::kNever;
  } else if (const Node* replace = take("Replace")) {
    decoder.space_marker = LiteralPattern((*replace)["pattern"]);
    (*replace)["content"].RequireUnset(" ");
  }
  decoder.byte_fallback = !decoder.byte_level && take("ByteFallback") != nullptr;
  if (const Node* strip = take("Fuse") != nullptr ? take("Strip") : nullptr) {
    (*strip)["content"].RequireUnset(" ");
    (*strip)["start"].RequireUnset(1);
    (*strip)["stop"].RequireUnset(0);
    decoder.strip_leading_space = true;
  }
  if (next < steps.size()) steps[next]["type"].Unsupported();
  return decoder;
}

}  // namespace

TokenizerSpec TokenizerSpec::Parse(std::string_view json) {
  TokenizerSpec spec;
  StringList merges;
  const Json tree = ParseTokenizerJson(json, spec.vocabulary, merges);
  const Node root(&tree, "");
  const Node model = root["model"];
  model["type"].RequireUnset("BPE");
  if (spec.vocabulary.size() == 0) model["vocab"].Fail("should map tokens to their ids");
  model["merges"].Expect(&Json::is_array, "a list");

  spec.normalizers = ReadNormalizers(root["normalizer"]);
  const bool byte_level = ReadPreTokenizer(root["pre_tokenizer"], spec.pre_tokenizer);
  ReadAddedTokens(root["added_tokens"], spec);
  spec.bpe = Bpe(spec.vocabulary, merges, ReadBpeOptions(model, spec.vocabulary, byte_level));
  ReadPostProcessor(root["post_processor"], spec);
  spec.decoder = ReadDecoder(root["decoder"]);
  return spec;
}

EditedText TokenizerSpec::Normalize(std::string_view text) const {
  EditedText edited(text);
  for (const Normalizer& normalizer : normalizers) {
    switch (normalizer.kind) {
      case Normalizer::Kind::kNfc:
        edited.ComposeNfc();
        break;
      case Normalizer::Kind::kPrepend:
        edited.Prepend(normalizer.to);
        break;
      case Normalizer::Kind::kReplace:
        edited.ReplaceAll(normalizer.from, normalizer.to);
        break;
    }
  }
  return edited;
}

}  // namespace longhaul
