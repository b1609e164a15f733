#include "engine/search/encoder/encoder_tokenizer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "io/json.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

using nlohmann::json;
using Slot = EncoderTokenizer::Slot;

[[noreturn]] void Unsupported(std::string_view part, const json& value) {
  throw Error(ErrorCode::kBadInput,
              fmt::format("its {} is {}, which isn't supported", part,
                          value.is_null() ? "null" : value.at("type").dump()));
}

bool Is(const json& part, std::string_view type) {
  return part.is_object() && part.at("type").get<std::string>() == type;
}

// The members of a "Sequence", or else the part alone.
std::vector<json> StepsOf(const json& part, const char* key) {
  if (Is(part, "Sequence")) return part.at(key);
  return part.is_null() ? std::vector<json>() : std::vector<json>(1, part);
}

std::string FromBase64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find_first_not_of(kDigits))) {
    bits = bits << 6 | static_cast<uint32_t>(kDigits.find(digit));
    if ((count += 6) >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

std::unique_ptr<Pieces> ReadWordPiece(const json& root) {
  const json& model = root.at("model");
  const json& normalizer = root.at("normalizer");
  if (!Is(normalizer, "BertNormalizer")) Unsupported("normalizer", normalizer);
  if (const json& splitter = root.at("pre_tokenizer"); !Is(splitter, "BertPreTokenizer")) {
    Unsupported("pre_tokenizer", splitter);
  }
  PieceVocabulary vocabulary = {.unknown =
                                    model.at("vocab").at(model.at("unk_token").get<std::string>())};
  for (const auto& entry : model.at("vocab").items()) {
    vocabulary.pieces.Insert(entry.key());
    vocabulary.ids.push_back(entry.value());
  }
  const json& strips = normalizer.at("strip_accents");
  return MakeWordPiece(std::move(vocabulary),
                       {.cleans = normalizer.at("clean_text"),
                        .splits_han = normalizer.at("handle_chinese_chars"),
                        .strips_accents = strips.is_null() ? normalizer.at("lowercase") : strips,
                        .lowercases = normalizer.at("lowercase"),
                        .continuation = model.at("continuing_subword_prefix"),
                        .most_word_characters = model.at("max_input_chars_per_word")});
}

std::unique_ptr<Pieces> ReadUnigram(const json& root) {
  std::string character_map;
  for (const json& step : StepsOf(root.at("normalizer"), "normalizers")) {
    // Blank space only parts words here, so tidying it changes nothing.
    const bool tidies = Is(step, "Strip") ||
                        (Is(step, "Replace") && step.at("pattern").value("Regex", "") == " {2,}");
    if (tidies) continue;
    if (!Is(step, "Precompiled")) Unsupported("normalizer", step);
    character_map = FromBase64(step.at("precompiled_charsmap").get<std::string>());
  }
  for (const json& step : StepsOf(root.at("pre_tokenizer"), "pretokenizers")) {
    if (!Is(step, "WhitespaceSplit") && !Is(step, "Metaspace")) Unsupported("pre_tokenizer", step);
  }
  std::vector<int32_t> special;
  for (const json& token : root.at("added_tokens")) special.push_back(token.at("id"));
  const json& model = root.at("model");
  PieceVocabulary vocabulary = {.unknown = model.at("unk_id")};
  int32_t id = 0;
  for (const json& entry : model.at("vocab")) {
    if (std::ranges::find(special, id) == special.end() &&
        vocabulary.pieces.Insert(entry.at(0).get_ref<const std::string&>()).second) {
      vocabulary.ids.push_back(id);
      vocabulary.scores.push_back(entry.at(1));
    }
    ++id;
  }
  return MakeUnigram(std::move(vocabulary), character_map);
}

std::vector<Slot> ReadTemplate(const json& processor, bool pair) {
  std::vector<Slot> slots;
  if (Is(processor, "BertProcessing") || Is(processor, "RobertaProcessing")) {
    const int32_t end = processor.at("sep").at(1);
    const int32_t type = Is(processor, "BertProcessing") ? 1 : 0;
    slots = {{processor.at("cls").at(1)}, {.text = 0}, {end}};
    if (pair && type == 0) slots.push_back({end});
    if (pair) slots.insert(slots.end(), {{.type = type, .text = 1}, {end, type}});
    return slots;
  }
  if (!Is(processor, "TemplateProcessing")) Unsupported("post_processor", processor);
  for (const json& item : processor.at(pair ? "pair" : "single")) {
    const json& own = item.at(item.contains("Sequence") ? "Sequence" : "SpecialToken");
    const std::string name = own.at("id");
    Slot& slot = slots.emplace_back(Slot{.type = own.at("type_id")});
    if (item.contains("Sequence")) {
      slot.text = name == "A" ? 0 : 1;
    } else {
      slot.id = processor.at("special_tokens").at(name).at("ids").at(0);
    }
  }
  return slots;
}

}  // namespace

EncoderTokenizer::EncoderTokenizer(std::string_view text, std::string_view name) {
  const json root = ParseUnorderedJson(text, name);
  try {
    const json& model = root.at("model");
    if (!Is(model, "WordPiece") && !Is(model, "Unigram")) Unsupported("model", model);
    pieces_ = Is(model, "WordPiece") ? ReadWordPiece(root) : ReadUnigram(root);
    single_ = ReadTemplate(root.at("post_processor"), false);
    pair_ = ReadTemplate(root.at("post_processor"), true);
  } catch (const json::exception& error) {
    throw Error(ErrorCode::kBadInput, fmt::format("{}: {:.200}", name, error.what()));
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", name, error.what()));
  }
}

// The file's text, and the tree that it is parsed into.
int64_t EncoderTokenizer::PeakBytes(int64_t vocab) { return 320 * vocab; }

EncoderInput EncoderTokenizer::Encode(std::string_view first,
                                      std::optional<std::string_view> second,
                                      int64_t most_tokens) const {
  std::array<std::vector<int32_t>, 2> texts = {pieces_->Encode(first)};
  if (second) texts[1] = pieces_->Encode(*second);
  const std::vector<Slot>& slots = second ? pair_ : single_;
  const int64_t room = std::max<int64_t>(
      0, most_tokens - std::ranges::count_if(slots, [](const Slot& slot) { return !slot.text; }));
  const int longer = texts[0].size() > texts[1].size() ? 0 : 1;
  texts[1 - longer].resize(std::min(std::ssize(texts[1 - longer]), room / 2));
  texts[longer].resize(std::min(std::ssize(texts[longer]), room - std::ssize(texts[1 - longer])));

  EncoderInput input;
  for (const Slot& slot : slots) {
    if (slot.text) {
      input.ids.insert(input.ids.end(), texts[*slot.text].begin(), texts[*slot.text].end());
    } else {
      input.ids.push_back(slot.id);
    }
    input.types.resize(input.ids.size(), slot.type);
  }
  return input;
}

}  // namespace longhaul
