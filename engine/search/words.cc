#include "engine/search/words.h"

#include <libstemmer.h>
#include <unicode/brkiter.h>
#include <unicode/dtfmtsym.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/utext.h>

#include <algorithm>
#include <new>
#include <optional>
#include <unordered_map>

#include "engine/common/utf8.h"
#include "engine/documents/icu.h"
#include "io/checksum.h"
#include "io/strings.h"

namespace longhaul {
namespace {

constexpr size_t kMostKnownWords = 1 << 15;

constexpr std::string_view kFillers =
    " a about am an and any anything anyone are as at be been by can could did do does for from had"
    " has have how i if in is me my of on or our s should show so tell the then there to us was we "
    "were"
    " what when where which who whom whose why will with would you your ";

constexpr std::string_view kPronouns =
    " he her him his it its she that their them these they this those ";

Term Hash(std::string_view text) { return static_cast<Term>(TextChecksum(text)); }

bool IsIdeograph(UChar32 c) { return u_hasBinaryProperty(c, UCHAR_IDEOGRAPHIC) != 0; }
bool IsUpper(UChar32 c) { return u_isupper(c) != 0; }
bool IsLower(UChar32 c) { return u_islower(c) != 0; }

std::vector<std::string_view> PartsOf(std::string_view word) {
  std::vector<std::string_view> parts;
  size_t begin = 0;
  UChar32 before = 0;
  for (size_t at = 0, next = 0; at < word.size(); at = next) {
    next = at + CharBytes(word[at]);
    const auto c = static_cast<UChar32>(CharAt(word, at));
    const bool joins = (U_GET_GC_MASK(c) & (U_GC_P_MASK | U_GC_Z_MASK)) != 0;
    // As in camelCase, and in HTTPServer.
    const bool hump =
        IsUpper(c) && (IsLower(before) || (IsUpper(before) && next + 1 < word.size() &&
                                           IsLower(static_cast<UChar32>(CharAt(word, next)))));
    if (joins || hump || IsIdeograph(c) || IsIdeograph(before)) {
      if (at > begin) parts.push_back(word.substr(begin, at - begin));
      begin = joins ? next : at;
    }
    before = c;
  }
  if (begin < word.size()) parts.push_back(word.substr(begin));
  return parts;
}

}  // namespace

struct Analyser::State {
  explicit State(const std::string& language)
      : breaks(icu::BreakIterator::createWordInstance(icu::Locale::getRoot(), status)),
        folding(icu::Normalizer2::getNFKCCasefoldInstance(status)),
        decomposing(icu::Normalizer2::getNFDInstance(status)),
        stemmer(sb_stemmer_new(language.c_str(), "UTF_8"), sb_stemmer_delete) {
    status.Check();
  }

  std::string Fold(std::string_view text) {
    return Narrowed(folding->normalize(Widened(text), status));
  }

  std::string Stem(const std::string& folded) const {
    if (!stemmer) return folded;
    const sb_symbol* stem =
        sb_stemmer_stem(stemmer.get(), reinterpret_cast<const sb_symbol*>(folded.data()),
                        static_cast<int>(folded.size()));
    if (stem == nullptr) throw std::bad_alloc();
    return {stem, stem + sb_stemmer_length(stemmer.get())};
  }

  // Only the accents of the alphabets of Europe go. Other scripts' marks are letters.
  std::string Unaccented(std::string_view text) {
    icu::UnicodeString wide = decomposing->normalize(Widened(text), status);
    for (int32_t at = wide.length() - 1; at >= 0; --at) {
      if (wide[at] >= 0x300 && wide[at] <= 0x36F) wide.remove(at, 1);
    }
    return Narrowed(wide);
  }

  const std::vector<Word>& Analyse(std::string_view word) {
    if (known.size() == kMostKnownWords) known.clear();
    const auto [entry, fresh] = known.try_emplace(TextChecksum(word));
    std::vector<Word>& words = entry->second;
    if (!fresh) return words;
    const std::vector<std::string_view> parts = PartsOf(word);
    for (const std::string_view part : parts) {
      const std::string folded = Fold(part);
      const bool refers = IsAmong(folded, kPronouns);
      const bool filler = refers || IsAmong(folded, kFillers);
      words.push_back({Hash(Unaccented(Stem(folded))), Word::Kind::kPart,
                       !filler && !IsLower(static_cast<UChar32>(CharAt(part, 0))), filler, refers});
    }
    // The parts of "Ingrid's" are all that there is to it.
    if (parts.size() > 1 && word.find('\'') == word.find("’")) {
      words.push_back({Hash(Fold(word)), Word::Kind::kWhole, true});
    }
    return words;
  }

  IcuStatus status;
  std::unique_ptr<icu::BreakIterator> breaks;
  const icu::Normalizer2* folding;
  const icu::Normalizer2* decomposing;
  std::unique_ptr<sb_stemmer, void (*)(sb_stemmer*)> stemmer;
  std::unordered_map<uint64_t, std::vector<Word>> known;  // By a word's checksum.
};

Analyser::Analyser(const std::string& language) : state_(std::make_unique<State>(language)) {}
Analyser::~Analyser() = default;

std::string Analyser::Version() { return "1 " U_ICU_VERSION; }

std::vector<Word> Analyser::Words(std::string_view text) {
  IcuStatus& status = state_->status;
  icu::BreakIterator& breaks = *state_->breaks;
  const icu::LocalUTextPointer utf8(
      utext_openUTF8(nullptr, text.data(), std::ssize(text), status.get()));
  breaks.setText(utf8.getAlias(), status);
  status.Check();
  std::vector<Word> words;
  std::optional<Word> before;
  for (int32_t begin = 0, end = 0; (end = breaks.next()) != icu::BreakIterator::DONE; begin = end) {
    if (breaks.getRuleStatus() == UBRK_WORD_NONE) continue;
    for (const Word& word : state_->Analyse(text.substr(begin, end - begin))) {
      words.push_back(word);
      if (word.kind != Word::Kind::kPart) continue;
      if (before) {
        words.push_back({static_cast<Term>(Mix(uint64_t{before->term} << 32 | word.term)),
                         Word::Kind::kPhrase, before->is_name && word.is_name,
                         before->is_filler || word.is_filler});
      }
      before = word;
    }
  }
  return words;
}

Term Analyser::DefinitionOf(std::string_view identifier) { return ~Hash(identifier); }

void Analyser::AddDefinitions(const std::vector<std::string_view>& identifiers,
                              std::vector<Term>& terms) {
  for (const std::string_view identifier : identifiers) {
    terms.push_back(DefinitionOf(identifier));
    for (const Word& word : state_->Analyse(identifier)) terms.push_back(Defining(word.term));
  }
}

std::string MonthsIn(std::string_view text, const std::string& language) {
  std::string names;
  for (size_t at = 0; at + 7 <= text.size(); ++at) {
    const int month =
        text[at + 4] == '-' ? ParseNumber<int>(text.substr(at + 5, 2)).value_or(0) : 0;
    if (month < 1 || month > 12 || ParseNumber<int>(text.substr(at, 4)) < 1000) continue;
    IcuStatus status;
    const icu::DateFormatSymbols symbols(icu::Locale(language.c_str()), "gregorian", status);
    status.Check();
    int32_t count = 0;
    // NOLINTNEXTLINE(bugprone-pointer-arithmetic-on-polymorphic-object): ICU gives an array.
    names += ' ' + Narrowed(symbols.getMonths(count)[month - 1]);
  }
  return names;
}

}  // namespace longhaul
