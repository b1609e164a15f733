// Byte-pair encoding of one word: the pair with the lowest rank merges first, leftmost on a tie.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/tokenizer/string_table.h"
#include "engine/tokenizer/tokenizer.h"
#include "engine/tokenizer/vocabulary.h"

namespace longhaul {

struct BpeOptions {
  bool byte_level = false;     // A word starts as its bytes, and otherwise as its characters.
  bool byte_fallback = false;  // A character with no token becomes "<0xNN>" tokens.
  bool ignore_merges = false;  // A word that is a token is taken whole.
  bool fuse_unknown = false;
  std::optional<int32_t> unknown;
};

// A model's merges. Those that would make a control token are left out.
class Bpe {
 public:
  Bpe() = default;
  // `merges` alternates left and right tokens, in order of rank.
  Bpe(const Vocabulary& vocabulary, const StringList& merges, BpeOptions options);

 private:
  friend class WordEncoder;

  static constexpr int32_t kNone = -1;

  struct Merge {
    int32_t left = kNone;
    int32_t right = kNone;
    int32_t rank = 0;
    int32_t result = kNone;
  };

  // The pair's slot, or the empty one where it would go.
  size_t Probe(int32_t left, int32_t right) const;
  static size_t JoinIndex(char left, char right);

  BpeOptions options_;
  std::vector<Merge> merges_;          // Open addressing; a power of two, at most 2/3 full.
  std::array<int32_t, 256> byte_ids_;  // Byte-level or fallback tokens, or kNone.
  // Whether some merge joins two characters, each known by its last byte. Where none does, a word
  // can be cut with no effect on its tokens. That is how a tokenizer with no pre-splitter, whose
  // "word" is a whole book, gets short words that repeat.
  std::bitset<256 * 256> joins_;
  bool can_cut_ = false;
};

// Encodes the words of one text, and remembers the short ones. For one thread.
class WordEncoder {
 public:
  // It fills `out` for a text of `bytes` bytes, and leaves room there for a BOS and the like.
  WordEncoder(const Vocabulary& vocabulary, const Bpe& bpe, int64_t bytes, Encoding& out);

  // Appends the tokens of a word that starts at byte `offset`.
  void Encode(std::string_view word, int64_t offset);
  void Emit(int32_t id, int64_t start);

 private:
  struct Token {
    int32_t id;
    int32_t start;
  };
  // A node of a doubly linked list. One that was merged into its left neighbour has id kNone.
  struct Symbol {
    Token token;
    int32_t previous;
    int32_t next;
  };
  struct Remembered {
    uint32_t first;  // In tokens_.
    uint16_t count;
    uint16_t dropped_bytes;
  };

  void Reserve(int64_t tokens);
  void EncodePiece(std::string_view piece, int64_t offset);
  void EncodeLongPiece(std::string_view piece, int64_t offset);
  // These two fill symbols_, and return the count of bytes that have no token.
  int64_t Tokenize(std::string_view piece);
  int64_t SplitIntoSymbols(std::string_view piece);
  void AddSymbol(int32_t id, size_t start);
  void MergeSymbols();

  const Vocabulary& vocabulary_;
  const Bpe& bpe_;
  int64_t most_tokens_;
  Encoding& out_;

  StringTable words_;
  std::vector<Remembered> remembered_;  // By index in words_.
  std::vector<Token> tokens_;

  std::vector<Symbol> symbols_;
  std::vector<uint64_t> heap_;  // A rank in the high half, its left symbol in the low half.
};

}  // namespace longhaul
