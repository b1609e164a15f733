#include "engine/retrieval/block_attention.h"

#include <algorithm>
#include <limits>

#include "cache/wave.h"
#include "io/check.h"
#include "kernels/integers.h"

namespace longhaul {
namespace {

// Bounds the lists of one pass, however long the text and however large the cache.
constexpr int64_t kMostWaveBlocks = 4096;

constexpr int64_t KeyOf(int64_t kv_head, int64_t stripe) { return kv_head << 32 | stripe; }

int64_t MostTiles(const Rules& rules, int64_t step_rows) {
  return CeilDiv(step_rows, rules.block_tokens) + 1;
}

}  // namespace

BlockAttention::BlockAttention(Backend& backend, const HeadShape& shape, const Rules& rules,
                               Selector& selector, int64_t step_rows)
    : backend_(backend), rules_(rules), selector_(selector) {
  refs_.reserve(MostRefs(shape, rules, step_rows));
}

int64_t BlockAttention::MostRefs(const HeadShape& shape, const Rules& rules, int64_t step_rows) {
  const int64_t tiles = MostTiles(rules, step_rows);
  const int64_t near = rules.retention.sink_stripes + rules.retention.window_stripes + 1;
  return tiles * shape.kv_heads * near +
         std::max(tiles * kMostWaveBlocks, step_rows * shape.kv_heads * rules.top_k);
}

int64_t BlockAttention::HostBytes(const HeadShape& shape, const Rules& rules, int64_t step_rows,
                                  int64_t stripes) {
  const int64_t picks = step_rows * shape.kv_heads * rules.top_k;
  const int64_t sets = (step_rows + MostTiles(rules, step_rows)) * shape.kv_heads * shape.sets / 2;
  const int64_t wanted = std::max(picks, shape.kv_heads * stripes);
  return MostRefs(shape, rules, step_rows) * int64_t{sizeof(BlockRef)} +
         sets * int64_t{sizeof(FarSet) + sizeof(AttentionTask)} + picks * 4 + wanted * 8;
}

void BlockAttention::Attend(const HeadShape& shape, const Span& span, int64_t first_row,
                            int64_t layer, AttentionPass pass) {
  shape_ = &shape;
  kv_ = &span.track->kv;
  first_lane_ = layer * shape_->kv_heads;
  refs_.clear();
  tasks_.clear();
  far_.clear();
  const int64_t rows = std::ssize(span.tokens);
  if (span.reach == Reach::kRetrieve) {
    selector_.Select(*span.track, layer, pass.projections + first_row * shape_->row_floats(), rows);
  }
  // The rows of one stripe have the same window, and go to the kernels together as a tile.
  for (int64_t head = 0; head < shape_->kv_heads; ++head) {
    for (int64_t row = 0; row < rows;) {
      const int64_t position = kv_->tokens() + row;
      const int64_t count =
          std::min(rows - row, rules_.block_tokens - position % rules_.block_tokens);
      PlanTile(span, first_row,
               {.kv_head = head, .first_row = first_row + row, .rows = count, .position = position},
               pass.sliding_tokens);
      row += count;
    }
  }

  ListWanted(span.reach);
  auto next = wanted_.begin();
  do {
    Wave wave(kv_->cache());
    const auto limit = next + std::min<int64_t>(kMostWaveBlocks, wanted_.end() - next);
    while (next != limit && wave.Add(kv_->Block(*next & 0xFFFFFFFF, first_lane_ + (*next >> 32)))) {
      ++next;
    }
    // The near sets, still waiting in the first wave, run while the drive and the bus work.
    if (wave.Start()) Run(pass);
    wave.Wait();
    AddFarTasks(next == wanted_.end() ? std::numeric_limits<int64_t>::max() : *next);
    Run(pass);
  } while (next != wanted_.end());
}

void BlockAttention::PlanTile(const Span& span, int64_t first_row, AttentionTask tile,
                              int64_t sliding_tokens) {
  const int64_t tokens = rules_.block_tokens;
  const int64_t sink = rules_.retention.sink_stripes;
  const int64_t between = rules_.Candidates(tile.position);
  if (span.reach == Reach::kExact) {
    PlanNear(tile, 0);
    const int64_t first_seen =
        sliding_tokens == 0 ? 0 : (RoundDown(tile.position, tokens) - sliding_tokens + 1) / tokens;
    PlanFar(tile, {}, std::clamp(first_seen, sink, sink + between), sink + between);
    return;
  }
  // The sink, the selected blocks and the window are seen as if nothing lay between them.
  const int64_t selected = span.reach == Reach::kRetrieve ? selector_.Count(tile.position) : 0;
  PlanNear(tile, (between - selected) * tokens);
  AttentionTask row = tile;
  row.rows = 1;
  for (; selected > 0 && row.first_row < tile.first_row + tile.rows;
       ++row.first_row, ++row.position) {
    PlanFar(row, selector_.Picks(row.first_row - first_row, row.kv_head, row.position), 0,
            selected);
  }
}

void BlockAttention::PlanNear(const AttentionTask& tile, int64_t sink_shift) {
  const int64_t own = tile.position / rules_.block_tokens;
  const int64_t first = std::ssize(refs_);
  for (int64_t stripe = 0; stripe < std::min(rules_.retention.sink_stripes, own + 1); ++stripe) {
    AddRef(tile.kv_head, stripe, sink_shift);
  }
  for (int64_t stripe = rules_.retention.WindowStart(own); stripe <= own; ++stripe) {
    AddRef(tile.kv_head, stripe, 0);
  }
  const int64_t count = std::ssize(refs_) - first;
  const int64_t sets = shape_->sets / 2;
  for (int64_t set = 0; set < sets; ++set) {
    AttentionTask task = tile;
    task.set = set;
    task.blocks = {refs_.begin() + first + count * set / sets,
                   refs_.begin() + first + count * (set + 1) / sets};
    if (!task.blocks.empty()) tasks_.push_back(task);
  }
}

void BlockAttention::PlanFar(const AttentionTask& task, std::span<const int32_t> picks,
                             int64_t begin, int64_t end) {
  const int64_t sets = shape_->sets / 2;
  for (int64_t set = 0; set < sets; ++set) {
    FarSet far = {task, picks, begin + (end - begin) * set / sets,
                  begin + (end - begin) * (set + 1) / sets};
    far.task.set = sets + set;
    if (far.next < far.end) far_.push_back(far);
  }
}

void BlockAttention::ListWanted(Reach reach) {
  wanted_.clear();
  for (FarSet far : far_) {
    // Ranges come in order and overlap, so each need only add what lies past the last.
    if (reach == Reach::kExact && !wanted_.empty()) {
      far.next = std::max(far.next, wanted_.back() + 1 - KeyOf(far.task.kv_head, 0));
    }
    for (; far.next < far.end; ++far.next) wanted_.push_back(KeyOf(far.task.kv_head, far.stripe()));
  }
  if (reach == Reach::kExact) return;
  std::sort(wanted_.begin(), wanted_.end());
  wanted_.erase(std::unique(wanted_.begin(), wanted_.end()), wanted_.end());
}

// Advances every far set over the blocks whose keys are below `frontier`.
void BlockAttention::AddFarTasks(int64_t frontier) {
  for (FarSet& far : far_) {
    const int64_t first = std::ssize(refs_);
    const int64_t window = rules_.retention.WindowStart(far.task.position / rules_.block_tokens);
    for (; far.next < far.end && KeyOf(far.task.kv_head, far.stripe()) < frontier; ++far.next) {
      const int64_t seen_at =
          far.picks.empty() ? far.next : window - std::ssize(far.picks) + far.next;
      AddRef(far.task.kv_head, far.stripe(), (seen_at - far.stripe()) * rules_.block_tokens);
    }
    far.task.blocks = std::span(refs_).subspan(first);
    if (!far.task.blocks.empty()) tasks_.push_back(far.task);
  }
}

void BlockAttention::AddRef(int64_t kv_head, int64_t stripe, int64_t shift) {
  LONGHAUL_CHECK(refs_.size() < refs_.capacity());
  refs_.push_back({kv_->Data(stripe, first_lane_ + kv_head), stripe * rules_.block_tokens, shift});
}

void BlockAttention::Run(AttentionPass pass) {
  pass.tasks = tasks_;
  if (!tasks_.empty()) backend_.Attend(*shape_, pass);
  tasks_.clear();
  refs_.clear();
}

}  // namespace longhaul
