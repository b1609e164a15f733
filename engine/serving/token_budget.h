// How a step's token budget is shared among the sequences that are running. Integers only.
#pragma once

#include <cstdint>
#include <span>

namespace longhaul {

struct RowDemand {
  int64_t rows = 0;  // Above 0.
  bool decoding = false;
  int64_t granted = 0;
};

// Shares at most `rows` rows among `demands`, which are oldest first. `turn` counts the steps.
//
// Decoding comes first, in turns when there are too many. Beside it prompts always get some rows,
// but few, since a wide step would stall every stream. The oldest prompt gets half of those, and
// the shortest get the rest, so neither a long prefill nor a quick question waits for the other.
void SplitTokenBudget(std::span<RowDemand> demands, int64_t rows, int64_t turn);

}  // namespace longhaul
