// How a step's rows are shared among the sequences that are running. Integers only.
#pragma once

#include <cstdint>
#include <span>

namespace longhaul {

struct Wish {
  int64_t rows = 0;  // Above 0.
  bool decoding = false;
  int64_t dealt = 0;
};

// Deals at most `rows` rows among `wishes`, which are oldest first. `turn` counts the steps.
//
// Decoding comes first, in turns when there are too many. Beside it prompts always get some rows,
// but few, since a wide step would stall every stream. The oldest prompt gets half of those, and
// the shortest get the rest, so neither a long read nor a quick question waits for the other.
void DealRows(std::span<Wish> wishes, int64_t rows, int64_t turn);

}  // namespace longhaul
