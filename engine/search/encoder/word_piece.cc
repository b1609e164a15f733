#include <unicode/normalizer2.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <array>
#include <utility>

#include "engine/common/utf8.h"
#include "engine/documents/icu.h"
#include "engine/search/encoder/pieces.h"

namespace longhaul {
namespace {

bool IsIn(UChar32 c, uint32_t categories) { return (U_GET_GC_MASK(c) & categories) != 0; }

// The blocks that `tokenizers` takes for Chinese.
bool IsHan(UChar32 c) {
  constexpr std::array<std::pair<UChar32, UChar32>, 7> kBlocks = {{{0x3400, 0x4DBF},
                                                                   {0x4E00, 0x9FFF},
                                                                   {0xF900, 0xFAFF},
                                                                   {0x20000, 0x2A6DF},
                                                                   {0x2A700, 0x2B81F},
                                                                   {0x2B920, 0x2CEAF},
                                                                   {0x2F800, 0x2FA1F}}};
  return std::ranges::any_of(kBlocks,
                             [c](auto block) { return block.first <= c && c <= block.second; });
}

bool IsPunctuation(UChar32 c) {
  return IsIn(c, c < 0x80 ? U_GC_P_MASK | U_GC_S_MASK : U_GC_P_MASK);
}

bool IsJunk(UChar32 c) {
  if (c == '\t' || c == '\n' || c == '\r') return false;
  return c == 0xFFFD || IsIn(c, U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK);
}

class WordPiece final : public Pieces {
 public:
  WordPiece(PieceVocabulary vocabulary, WordPieceRules rules)
      : vocabulary_(std::move(vocabulary)), rules_(std::move(rules)) {}

  std::vector<int32_t> Encode(std::string_view text) const override {
    icu::UnicodeString wide = Widened(text);
    if (rules_.strips_accents) {
      IcuStatus status;
      wide = icu::Normalizer2::getNFDInstance(status)->normalize(wide, status);
    }
    std::vector<int32_t> ids;
    std::string word;
    for (int32_t at = 0; at < wide.length(); at = wide.moveIndex32(at, 1)) {
      const UChar32 c = wide.char32At(at);
      if ((rules_.cleans && IsJunk(c)) || (rules_.strips_accents && IsIn(c, U_GC_MN_MASK)))
        continue;
      const bool blank = IsWhiteSpace(c);
      const bool alone = IsPunctuation(c) || (rules_.splits_han && IsHan(c));
      if (blank || alone) AddWord(std::exchange(word, {}), ids);
      if (!blank) AppendUtf8(rules_.lowercases ? u_tolower(c) : c, word);
      if (alone) AddWord(std::exchange(word, {}), ids);
    }
    AddWord(word, ids);
    return ids;
  }

 private:
  // The longest piece first. A word that can't be spelt whole is one unknown token.
  void AddWord(std::string_view word, std::vector<int32_t>& ids) const {
    const size_t first = ids.size();
    bool spelt = CountCharacters(word) <= rules_.most_word_characters;
    for (std::string piece; spelt && !word.empty();) {
      const size_t prefix = ids.size() == first ? 0 : rules_.continuation.size();
      piece.assign(rules_.continuation, 0, prefix).append(word);
      while (piece.size() > prefix && vocabulary_.pieces.Find(piece) == StringTable::kAbsent) {
        piece.resize(PreviousChar(piece, piece.size()));
      }
      spelt = piece.size() > prefix;
      if (spelt) ids.push_back(vocabulary_.ids[vocabulary_.pieces.Find(piece)]);
      word.remove_prefix(piece.size() - prefix);
    }
    if (spelt) return;
    ids.resize(first);
    ids.push_back(vocabulary_.unknown);
  }

  PieceVocabulary vocabulary_;
  WordPieceRules rules_;
};

}  // namespace

std::unique_ptr<Pieces> MakeWordPiece(PieceVocabulary vocabulary, WordPieceRules rules) {
  return std::make_unique<WordPiece>(std::move(vocabulary), std::move(rules));
}

}  // namespace longhaul
