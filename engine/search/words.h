// Text as the terms that BM25 matches.
//
// ICU finds the words. Each is cut into parts, as snake_case, CamelCase and 4.13.0 are, and as
// Chinese is into characters. A part's term is a hash of its stem, without case or accents. A word
// of several parts is also a term whole, and two parts in a row are a phrase.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "io/mix.h"

namespace longhaul {

using Term = uint32_t;

struct Word {
  enum class Kind : uint8_t { kPart, kWhole, kPhrase };

  Term term = 0;
  Kind kind = Kind::kPart;
  bool is_name = false;    // It has a capital or a digit, or is in a script without case.
  bool is_filler = false;  // English that any question might have, such as "what" or "the".
  bool refers = false;     // It is an English pronoun for something that was named before.
};

// For one thread.
class Analyser {
 public:
  // Words of a language that Snowball lacks are not stemmed.
  explicit Analyser(const std::string& language);
  ~Analyser();

  // Of the rules and the libraries that shape terms.
  static std::string Version();

  // `text` is valid UTF-8.
  std::vector<Word> Words(std::string_view text);

  // The terms that only a definition has: one for its identifier, and one for each word of that.
  static Term DefinitionOf(std::string_view identifier);
  static Term Defining(Term word) { return static_cast<Term>(Mix(word)); }
  void AddDefinitions(const std::vector<std::string_view>& identifiers, std::vector<Term>& terms);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The names of the months of the ISO dates in `text`, each after a space.
std::string MonthsIn(std::string_view text, const std::string& language);

}  // namespace longhaul
