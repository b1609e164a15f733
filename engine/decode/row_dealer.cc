#include "engine/decode/row_dealer.h"

#include <algorithm>

#include "kernels/integers.h"

namespace longhaul {
namespace {

// About the fewest at which a processor reads at full speed.
constexpr int64_t kPromptRowsBesideDecoding = 64;

void DealToDecoding(std::span<Wish> wishes, int64_t decoding, int64_t rows, int64_t turn) {
  int64_t place = decoding - turn % decoding * rows % decoding;
  for (Wish& wish : wishes) {
    if (wish.decoding) wish.dealt = place++ % decoding < rows ? 1 : 0;
  }
}

void DealToPrompts(std::span<Wish> wishes, int64_t rows) {
  for (bool first = true; rows > 0; first = false) {
    Wish* next = nullptr;
    for (Wish& wish : wishes) {
      if (wish.decoding || wish.dealt == wish.rows) continue;
      if (next == nullptr || (!first && wish.rows - wish.dealt < next->rows - next->dealt)) {
        next = &wish;
      }
    }
    if (next == nullptr) return;
    const int64_t share = std::min(next->rows - next->dealt, first ? CeilDiv(rows, 2) : rows);
    next->dealt += share;
    rows -= share;
  }
}

}  // namespace

void DealRows(std::span<Wish> wishes, int64_t rows, int64_t turn) {
  int64_t decoding = 0;
  int64_t prompt_rows = 0;
  for (Wish& wish : wishes) {
    wish.dealt = 0;
    (wish.decoding ? decoding : prompt_rows) += wish.rows;
  }
  if (decoding == 0) return DealToPrompts(wishes, rows);
  prompt_rows = std::min(prompt_rows,
                         std::max(rows / 4, std::min(rows - decoding, kPromptRowsBesideDecoding)));
  DealToDecoding(wishes, decoding, rows - prompt_rows, turn);
  DealToPrompts(wishes, prompt_rows);
}

}  // namespace longhaul
