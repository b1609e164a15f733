#include "engine/serving/token_budget.h"

#include <algorithm>

#include "kernels/integers.h"

namespace longhaul {
namespace {

// About the fewest at which a processor prefills at full speed.
constexpr int64_t kPromptRowsBesideDecoding = 64;

void GrantToDecoding(std::span<RowDemand> demands, int64_t decoding, int64_t rows, int64_t turn) {
  int64_t place = decoding - turn % decoding * rows % decoding;
  for (RowDemand& demand : demands) {
    if (demand.decoding) demand.granted = place++ % decoding < rows ? 1 : 0;
  }
}

void GrantToPrompts(std::span<RowDemand> demands, int64_t rows) {
  for (bool first = true; rows > 0; first = false) {
    RowDemand* next = nullptr;
    for (RowDemand& demand : demands) {
      if (demand.decoding || demand.granted == demand.rows) continue;
      if (next == nullptr ||
          (!first && demand.rows - demand.granted < next->rows - next->granted)) {
        next = &demand;
      }
    }
    if (next == nullptr) return;
    const int64_t share = std::min(next->rows - next->granted, first ? CeilDiv(rows, 2) : rows);
    next->granted += share;
    rows -= share;
  }
}

}  // namespace

void SplitTokenBudget(std::span<RowDemand> demands, int64_t rows, int64_t turn) {
  int64_t decoding = 0;
  int64_t prompt_rows = 0;
  for (RowDemand& demand : demands) {
    demand.granted = 0;
    (demand.decoding ? decoding : prompt_rows) += demand.rows;
  }
  if (decoding == 0) return GrantToPrompts(demands, rows);
  prompt_rows = std::min(prompt_rows,
                         std::max(rows / 4, std::min(rows - decoding, kPromptRowsBesideDecoding)));
  GrantToDecoding(demands, decoding, rows - prompt_rows, turn);
  GrantToPrompts(demands, prompt_rows);
}

}  // namespace longhaul
