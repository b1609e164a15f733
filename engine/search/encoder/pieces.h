// The two ways in which encoders cut text into tokens. Each gives the ids that Hugging Face's
// `tokenizers` does, except that no text becomes a special token.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tokenizer/string_table.h"

namespace longhaul {

struct PieceVocabulary {
  StringTable pieces;
  std::vector<int32_t> ids;    // By a piece's number in the table.
  std::vector<double> scores;  // The same, for Unigram.
  int32_t unknown = 0;
};

// Any number of threads may use one.
class Pieces {
 public:
  virtual ~Pieces() = default;
  // `text` is valid UTF-8.
  virtual std::vector<int32_t> Encode(std::string_view text) const = 0;
};

struct WordPieceRules {
  bool cleans = true;
  bool splits_han = true;
  bool strips_accents = true;
  bool lowercases = true;
  std::string continuation = "##";
  int64_t most_word_characters = 100;
};

// BERT's.
std::unique_ptr<Pieces> MakeWordPiece(PieceVocabulary vocabulary, WordPieceRules rules);

// SentencePiece's. `character_map` is its compiled normaliser, or empty. Throws kBadInput.
std::unique_ptr<Pieces> MakeUnigram(PieceVocabulary vocabulary, std::string_view character_map);

}  // namespace longhaul
