// Where a document has the rare terms of a question.
//
// A term is a whole word, in either case of ASCII, since a name or a number is rare where its
// tokens are not. What the document lacks as a whole word counts by its tokens instead, which
// covers inflections, symbols and scripts without spaces.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/retrieval/passage_search.h"

namespace longhaul {

// An occurrence of a term.
struct Hit {
  int64_t byte = 0;
  int32_t stripe = 0;
  int32_t term = 0;
};

class TermFinder {
 public:
  // The search outlives it, and its document has a token.
  explicit TermFinder(const PassageSearch& search);

  // By stripe: the squared inverse document frequencies of the terms in it or in the next.
  std::vector<float> Scores() const;

  // The same of any text.
  float Score(ByteRange range) const;

  std::span<const Hit> HitsIn(ByteRange range) const;

  // Every place of the words that the document has in `range` and only a few times more, and
  // that the question lacks.
  std::vector<Hit> Links(ByteRange range) const;

 private:
  const PassageSearch& search_;
  std::vector<Hit> hits_;       // In order.
  std::vector<float> weights_;  // By term.
  int64_t stripes_;
};

}  // namespace longhaul
