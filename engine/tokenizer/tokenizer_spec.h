// What a tokenizer.json says, checked and ready to run. A text passes through the members of
// TokenizerSpec in their order.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/tokenizer/added_tokens.h"
#include "engine/tokenizer/bpe.h"
#include "engine/tokenizer/edited_text.h"
#include "engine/tokenizer/regex.h"
#include "engine/tokenizer/vocabulary.h"

namespace longhaul {

struct Normalizer {
  enum class Kind { kNfc, kPrepend, kReplace };
  Kind kind;
  std::string from;
  std::string to;
};

// Each match is a word, and so is each gap between matches unless it is dropped.
struct SplitStep {
  Regex regex;
  bool drop_gaps = false;
  bool join_gaps = false;  // A gap and the match after it are one word.
};

// Writes `marker` for each space, and at the start of a piece that doesn't begin with one.
struct MarkSpacesStep {
  enum class Prepend { kNever, kFirst, kAlways };  // kFirst: only at the start of the whole text.
  std::string marker;
  Prepend prepend;
  bool split;  // Each marker starts a word.
};

using PreTokenizerStep = std::variant<SplitStep, MarkSpacesStep>;

struct DecoderSpec {
  bool byte_level = false;
  std::string space_marker;  // Empty for none.
  bool byte_fallback = false;
  bool strip_leading_space = false;
};

struct TokenizerSpec {
  // Throws Error (kBadInput). The caller adds the file's name.
  static TokenizerSpec Parse(std::string_view json);

  EditedText Normalize(std::string_view text) const;

  AddedTokens raw_tokens;
  std::vector<Normalizer> normalizers;
  AddedTokens normalized_tokens;
  std::vector<PreTokenizerStep> pre_tokenizer;
  Vocabulary vocabulary;
  Bpe bpe;
  std::vector<int32_t> prefix_ids;
  std::vector<int32_t> suffix_ids;
  // By id. A normalised added token takes in the space before it, and gives it back when decoded.
  std::map<int32_t, std::string> normalized_spellings;
  DecoderSpec decoder;
};

}  // namespace longhaul
