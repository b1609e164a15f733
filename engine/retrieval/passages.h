// Finds the passages to read again just before a question. Two finders propose places: the votes of
// the model's copy heads, and the rare terms that a place shares with the question.
#pragma once

#include <vector>

#include "engine/retrieval/passage_search.h"

namespace longhaul {

// Each list has disjoint ranges of the prompt, inside the document, the best first. They start and
// end with a sentence or a line where they can. Together they hold no more than the budget.
struct Passages {
  std::vector<ByteRange> passages;
  // The sentences of those that alone have the question's terms. A small model finds them more
  // surely if they come once more, without their surroundings.
  std::vector<ByteRange> keys;
};

Passages FindPassages(const PassageSearch& search);

}  // namespace longhaul
