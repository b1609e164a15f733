// Finds the passages to read again just before a question. Two finders propose blocks: the votes of
// the model's copy heads, and the rare tokens that a place shares with the question.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "engine/text/byte_range.h"
#include "engine/text/tokenizer.h"

namespace longhaul {

struct PassageSearch {
  std::string_view prompt;
  const Encoding* encoding = nullptr;  // Of the prompt.
  ByteRange document;                  // In the prompt.
  std::span<const int32_t> question;
  // By stripe, from `first_voted`. The sink and the window are never voted on.
  std::span<const float> votes;
  int64_t first_voted = 0;
  int64_t block_tokens = 0;
  int64_t budget_tokens = 0;
  std::span<const ByteRange> retired;  // In the prompt, in order. No passage has any of them.
};

// Disjoint ranges of the prompt, inside the document, the best first. They hold no more than the
// budget, and start and end with a sentence or a line where they can.
std::vector<ByteRange> FindPassages(const PassageSearch& search);

// The first token that starts at or after `byte`.
int64_t TokenAt(const Encoding& encoding, int64_t byte);

}  // namespace longhaul
