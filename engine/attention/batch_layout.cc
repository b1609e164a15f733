#include "engine/attention/batch_layout.h"

#include <algorithm>

#include "io/check.h"

namespace longhaul {

std::byte* RowGroup::SpareOf(int64_t stripe) const {
  const RowGroup* on = this;
  while (on->spare != nullptr && on->spare_stripe != stripe) on = on->parent;
  return on->spare;
}

std::byte* RowGroup::Data(int64_t stripe, int64_t lane) const {
  std::byte* own = SpareOf(stripe);
  return own != nullptr ? own + (lane - first_spare_lane) * seq->kv.cache().geometry().block_bytes
                        : seq->kv.Data(stripe, lane);
}

BatchLayout::BatchLayout(const Partition& partition, const Geometry& geometry, int64_t most_rows,
                         DraftRoom room, std::byte* spares)
    : partition_(partition), geometry_(geometry), room_(room), spares_(spares) {
  groups_.reserve(most_rows);
}

void BatchLayout::Begin(std::span<const Span> spans) {
  tokens_.clear();
  rows_.clear();
  groups_.clear();
  used_ = {};
  for (const Span& span : spans) {
    const int64_t first = std::ssize(rows_);
    const int64_t count = std::ssize(span.tokens);
    const int64_t position = span.seq->kv.tokens();
    LONGHAUL_CHECK(count > 0 && first + span.rows() <= static_cast<int64_t>(groups_.capacity()));
    groups_.push_back({span.seq, span.mode, first, count, position});
    tokens_.insert(tokens_.end(), span.tokens.begin(), span.tokens.end());
    for (int64_t i = 0; i < count; ++i) {
      rows_.push_back({&groups_.back(), position + i, i == 0 ? -1 : first + i - 1});
    }
    rows_.back().last = true;
    AddDrafts(span.drafts);
    const auto deepest =
        std::max_element(rows_.begin() + first, rows_.end(),
                         [](const Row& a, const Row& b) { return a.position < b.position; });
    span.seq->kv.Prepare(deepest->position + 1 - position);
  }
}

void BatchLayout::AddDrafts(std::span<const Draft> drafts) {
  const int64_t first = std::ssize(rows_);
  for (const Draft& draft : drafts) {
    const int64_t row = std::ssize(rows_);
    const int64_t parent = first + draft.parent;
    LONGHAUL_CHECK(draft.parent >= -1 && parent < row && used_.rows < room_.rows);
    const RowGroup& from = *rows_[parent].group;
    const int64_t position = rows_[parent].position + 1;
    const int64_t stripe = position / geometry_.block_tokens;
    if (parent != row - 1 || (from.spare != nullptr && stripe != from.spare_stripe)) {
      LONGHAUL_CHECK(used_.branches < room_.branches);
      std::byte* spare = spares_ + used_.branches++ * partition_.lanes() * geometry_.block_bytes;
      groups_.push_back(
          {from.seq, from.mode, row, 0, position, &from, stripe, spare, partition_.first_lane});
    }
    ++groups_.back().rows;
    tokens_.push_back(draft.token);
    rows_.push_back({&groups_.back(), position, parent, used_.rows++});
  }
}

void BatchLayout::StartBranch(const RowGroup& branch, int64_t first_lane, int64_t lanes) {
  if (branch.position % geometry_.block_tokens == 0) return;
  moves_.clear();
  for (int64_t lane = first_lane; lane < first_lane + lanes; ++lane) {
    moves_.push_back(
        {branch.Data(branch.spare_stripe, lane), branch.parent->Data(branch.spare_stripe, lane)});
  }
  device().CopyBlocks(moves_, geometry_.block_bytes);
}

void BatchLayout::Keep(int64_t row) {
  const RowGroup& group = *rows_[row].group;
  const BlockTable& kv = group.seq->kv;
  moves_.clear();
  int64_t copied = -1;
  for (const RowGroup* on = &group; on->spare != nullptr; on = on->parent) {
    if (on->spare_stripe == copied) continue;  // Its child has all that counts of it.
    copied = on->spare_stripe;
    for (int64_t lane = partition_.first_lane; lane < partition_.end_lane; ++lane) {
      moves_.push_back({kv.Data(copied, lane), on->Data(copied, lane)});
    }
  }
  device().CopyBlocks(moves_, geometry_.block_bytes);
}

}  // namespace longhaul
