// The chosen passages as the text that goes before a question, within a budget.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/search/choice.h"
#include "engine/tokenizer/tokenizer.h"
#include "longhaul/answer.h"

namespace longhaul {

struct Excerpts {
  std::string text;             // Each ends with a blank line.
  std::vector<Source> sources;  // The best first.
  int64_t omitted = 0;          // Records that match as well as the best, and found no room.
  bool weak = true;
};

// Each passage gets its core first, and then all of itself while the budget lasts.
Excerpts Pack(const Passages& passages, const Chosen& chosen, int64_t budget_tokens,
              const Tokenizer& tokenizer);

}  // namespace longhaul
