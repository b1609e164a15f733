#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "engine/common/utf8.h"
#include "engine/search/encoder/pieces.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

constexpr std::string_view kWordMark = "\u2581";

// SentencePiece's normaliser: the size of a trie, the trie as a darts-clone double array over UTF-8
// bytes, then the replacements that its leaves point into, each ended by a NUL.
class CharacterMap {
 public:
  explicit CharacterMap(std::string_view bytes) {
    if (bytes.empty()) return;
    uint32_t size = 0;
    std::memcpy(&size, bytes.data(), std::min(sizeof size, bytes.size()));
    if (size < sizeof size || sizeof size + size > bytes.size() ||
        !IsUtf8(bytes.substr(sizeof size + size))) {
      throw Error(ErrorCode::kBadInput, "its precompiled_charsmap is damaged");
    }
    units_.resize(size / sizeof size);
    std::memcpy(units_.data(), bytes.data() + sizeof size, units_.size() * sizeof size);
    replacements_ = bytes.substr(sizeof size + size);
  }

  // Replaces the longest match at each place.
  std::string Apply(std::string_view text) const {
    std::string result;
    while (!text.empty()) {
      size_t matched = CharBytes(text[0]);
      std::string_view replacement = text.substr(0, matched);
      uint32_t node = Offset(Unit(0));
      for (size_t at = 0; at < text.size() && text[at] != '\0'; ++at) {
        const auto byte = static_cast<uint8_t>(text[at]);
        const uint32_t unit = Unit(node ^= byte);
        if ((unit & 0x800000FF) != byte) break;
        node ^= Offset(unit);
        const size_t leaf = Unit(node) & 0x7FFFFFFF;
        if ((unit & 0x100) == 0 || leaf >= replacements_.size() ||
            IsContinuation(replacements_[leaf]) ||
            (at + 1 < text.size() && IsContinuation(text[at + 1]))) {
          continue;
        }
        matched = at + 1;
        replacement = &replacements_[leaf];
      }
      result += replacement;
      text.remove_prefix(matched);
    }
    return result;
  }

 private:
  static uint32_t Offset(uint32_t unit) { return unit >> 10 << ((unit & 0x200) >> 6); }
  uint32_t Unit(uint32_t at) const { return at < units_.size() ? units_[at] : 0; }

  std::vector<uint32_t> units_;
  std::string replacements_;
};

class Unigram final : public Pieces {
 public:
  Unigram(PieceVocabulary vocabulary, std::string_view character_map)
      : vocabulary_(std::move(vocabulary)), map_(character_map) {
    constexpr double kUnknownPenalty = 10;
    for (int32_t i = 0; i < std::ssize(vocabulary_.scores); ++i) {
      longest_bytes_ = std::max(longest_bytes_, vocabulary_.pieces[i].size());
      unknown_score_ = std::min(unknown_score_, vocabulary_.scores[i] - kUnknownPenalty);
    }
  }

  std::vector<int32_t> Encode(std::string_view text) const override {
    const std::string normal = map_.Apply(text) + ' ';
    std::vector<int32_t> ids;
    std::string word;
    for (size_t at = 0; at < normal.size(); at += CharBytes(normal[at])) {
      const auto character = std::string_view{normal}.substr(at, CharBytes(normal[at]));
      const bool blank = IsWhiteSpace(CharAt(normal, at));
      if (blank || character == kWordMark) AddWord(std::exchange(word, {}), ids);
      if (blank) continue;
      if (word.empty() && character != kWordMark) word = kWordMark;
      word += character;
    }
    return ids;
  }

 private:
  // The likeliest spelling, by Viterbi's algorithm. Unknown characters in a row are one token.
  void AddWord(std::string_view word, std::vector<int32_t>& ids) const {
    struct Path {
      double score = -std::numeric_limits<double>::infinity();
      size_t from = 0;
      int32_t id = 0;
    };
    std::vector<Path> best(word.size() + 1);
    best[0].score = 0;
    for (size_t from = 0; from < word.size(); from += CharBytes(word[from])) {
      for (size_t end = from; end < word.size() && end - from <= longest_bytes_;) {
        const bool single = end == from;
        end += CharBytes(word[end]);
        const int32_t piece = vocabulary_.pieces.Find(word.substr(from, end - from));
        const bool known = piece != StringTable::kAbsent;
        if (!known && !single) continue;
        const double score =
            best[from].score + (known ? vocabulary_.scores[piece] : unknown_score_);
        if (score <= best[end].score) continue;
        best[end] = {score, from, known ? vocabulary_.ids[piece] : vocabulary_.unknown};
      }
    }
    const int64_t first = std::ssize(ids);
    for (size_t end = word.size(); end > 0; end = best[end].from) {
      const int32_t id = best[end].id;
      if (id != vocabulary_.unknown || std::ssize(ids) == first || ids.back() != id)
        ids.push_back(id);
    }
    std::reverse(ids.begin() + first, ids.end());
  }

  PieceVocabulary vocabulary_;
  CharacterMap map_;
  size_t longest_bytes_ = 0;
  double unknown_score_ = 0;
};

}  // namespace

std::unique_ptr<Pieces> MakeUnigram(PieceVocabulary vocabulary, std::string_view character_map) {
  return std::make_unique<Unigram>(std::move(vocabulary), character_map);
}

}  // namespace longhaul
