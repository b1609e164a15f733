#include "cache/block_table.h"

#include <utility>

#include "cache/wave.h"
#include "io/check.h"

namespace longhaul {

BlockTable::BlockTable(BlockCache& cache, Retention retention, KvLayout layout)
    : cache_(&cache),
      retention_(retention),
      layout_(std::move(layout)),
      parts_{{0, std::make_shared<Segment>(cache, 0, layout_)}} {}

// Forks may keep the segment alive, and a stripe that isn't sealed could never be evicted.
BlockTable::~BlockTable() {
  if (parts_.empty()) return;  // Moved from.
  CloseFrom(parts_.back().first_stripe + segment().sealed());
  ReleaseAll();
}

BlockTable BlockTable::Fork(int64_t stripes, KvLayout layout) const {
  LONGHAUL_CHECK(stripes <= sealed_stripes() && LastCheckpoint(stripes) == stripes);
  BlockTable fork(*cache_, retention_, std::move(layout));
  std::vector<Part> parts;
  for (const Part& part : parts_) {
    if (part.first_stripe < stripes) parts.push_back(part);
  }
  parts.push_back({stripes, std::make_shared<Segment>(*cache_, stripes, fork.layout_)});
  fork.parts_ = std::move(parts);
  fork.stripes_ = stripes;
  fork.tokens_ = fork.final_tokens_ = stripes * cache_->geometry().block_tokens;
  return fork;
}

int64_t BlockTable::LastCheckpoint(int64_t stripe) const {
  return longhaul::LastCheckpoint(
      0, stripe, retention_.window_stripes, [&](int64_t at) -> const auto& {
        return PartOf(at).segment->layout().schedule;
      });
}

int64_t BlockTable::Serves(const CheckpointSchedule& wanted, int64_t stripes) const {
  for (const Part& part : parts_) {
    const int64_t end =
        &part == &parts_.back() ? stripes : std::min(stripes, (&part + 1)->first_stripe);
    const int64_t served =
        part.segment->layout().schedule.Serves(wanted, std::min(part.first_stripe, end), end);
    if (served < end) return served;
  }
  return stripes;
}

void BlockTable::Checkpoint() {
  segment().EndAt(sealed_stripes() + 1);
  Settle(final_tokens_);
}

int64_t BlockTable::NextState(int64_t most) const {
  const int64_t block_tokens = cache_->geometry().block_tokens;
  for (int64_t stripe = tokens_ / block_tokens; stripe < most / block_tokens; ++stripe) {
    if (segment().layout().schedule.HasState(stripe)) return (stripe + 1) * block_tokens;
  }
  return most;
}

bool BlockTable::WantsState() const {
  const int64_t block_tokens = cache_->geometry().block_tokens;
  return tokens_ % block_tokens == 0 &&
         segment().layout().schedule.HasState(tokens_ / block_tokens - 1);
}

void BlockTable::StoreState(Device& device, const std::byte* state) {
  const Geometry& geometry = cache_->geometry();
  segment().OpenState();
  std::vector<Device::Move> moves;
  moves.reserve(geometry.state_blocks());
  for (int64_t i = 0; i < geometry.state_blocks(); ++i) {
    moves.push_back(
        {Data(stripes_ - 1, geometry.lanes + i), state + i * geometry.state_piece_bytes()});
  }
  // Whole blocks, so that nothing that a slot held before is saved.
  device.CopyBlocks(moves, geometry.block_bytes);
}

void BlockTable::LoadState(Device& device, std::byte* state) const {
  const Geometry& geometry = cache_->geometry();
  const int64_t stripe = sealed_stripes() - 1;
  std::vector<Device::Move> moves;
  for (int64_t i = 0; i < geometry.state_blocks();) {
    Wave wave(*cache_);
    moves.clear();
    for (; i < geometry.state_blocks() && wave.Add(Block(stripe, geometry.lanes + i)); ++i)
      moves.push_back({state + i * geometry.state_piece_bytes(), Data(stripe, geometry.lanes + i)});
    wave.Start();
    wave.Wait();
    device.CopyBlocks(moves, geometry.state_piece_bytes());
  }
}

void BlockTable::Prepare(int64_t tokens) {
  const int64_t end = CeilDiv(tokens_ + tokens, cache_->geometry().block_tokens);
  const int64_t window = retention_.WindowStart(sealed_stripes());
  held_.reserve(retention_.sink_stripes + std::max<int64_t>(0, end - window));
  for (int64_t stripe = held_.empty() ? 0 : held_.back() + 1; stripe < end; ++stripe) {
    if (stripe >= retention_.sink_stripes) stripe = std::max(stripe, window);
    if (stripe < stripes_) {
      const Part& part = PartOf(stripe);
      part.segment->Hold(stripe - part.first_stripe);
    } else {
      segment().Open();
      ++stripes_;
    }
    held_.push_back(stripe);
  }
}

void BlockTable::Settle(int64_t tokens) {
  const int64_t stripes = CeilDiv(tokens, cache_->geometry().block_tokens);
  LONGHAUL_CHECK(tokens >= final_tokens_ && stripes <= stripes_);
  tokens_ = final_tokens_ = tokens;
  CloseFrom(stripes);
  const int64_t own = parts_.back().first_stripe;
  const int64_t window = retention_.WindowStart(sealed_stripes());
  int64_t end = std::max(own + segment().sealed(), std::min(sealed_stripes(), window));
  while (end < sealed_stripes() && segment().layout().schedule.IsWhole(end)) ++end;
  segment().Seal(end - own);
  const auto first = std::lower_bound(held_.begin(), held_.end(), retention_.sink_stripes);
  const auto last = std::lower_bound(first, held_.end(), window);
  std::for_each(first, last, [this](int64_t stripe) { Release(stripe); });
  held_.erase(first, last);
  cache_->Trim();
}

void BlockTable::Park() {
  LONGHAUL_CHECK(stripes_ == parts_.back().first_stripe + segment().sealed());
  ReleaseAll();
}

void BlockTable::Adopt(std::unique_ptr<StripeFile> file) {
  LONGHAUL_CHECK(held_.empty());
  const bool complete = file->complete();
  stripes_ += file->stripes();
  tokens_ = final_tokens_ = stripes_ * cache_->geometry().block_tokens;
  segment().Adopt(std::move(file));
  if (complete) parts_.push_back({stripes_, std::make_shared<Segment>(*cache_, stripes_, layout_)});
}

BlockId BlockTable::Block(int64_t stripe, int64_t lane) const {
  const Part& part = PartOf(stripe);
  return {part.segment.get(), BlockPlace::At(stripe - part.first_stripe, lane)};
}

bool BlockTable::Has(int64_t stripe, int64_t lane) const {
  const Part& part = PartOf(stripe);
  return part.segment->Has(stripe - part.first_stripe, lane);
}

int64_t BlockTable::SegmentEnd(int64_t stripe) const { return EndOf(PartOf(stripe)); }

int64_t BlockTable::EndOf(const Part& part) const {
  return &part == &parts_.back() ? stripes_ : (&part + 1)->first_stripe;
}

std::byte* BlockTable::Data(int64_t stripe, int64_t lane) const {
  const BlockId id = Block(stripe, lane);
  return id.segment->data(id.block);
}

bool BlockTable::Publish(size_t partition, std::vector<Link::Address>& changes) const {
  return std::ranges::all_of(parts_, [&](const Part& part) {
    return part.segment->addresses(partition).Publish(changes);
  });
}

void BlockTable::ListAddresses(size_t partition, std::vector<StripeAddresses>& rows) const {
  rows.clear();
  for (const Part& part : parts_) {
    const auto own =
        part.segment->addresses(partition).rows().first(EndOf(part) - part.first_stripe);
    rows.insert(rows.end(), own.begin(), own.end());
  }
}

Residence BlockTable::Farthest(size_t partition, int64_t lane, int64_t first, int64_t end) const {
  Residence farthest = Residence::kDevice;
  for (auto part = parts_.rbegin(); first < end; ++part) {
    const int64_t start = part->first_stripe;
    if (start >= end) continue;
    farthest = std::max(farthest, part->segment->addresses(partition).Farthest(
                                      lane, std::max(first, start) - start, end - start));
    end = start;
  }
  return farthest;
}

const BlockTable::Part& BlockTable::PartOf(int64_t stripe) const {
  auto part = parts_.rbegin();
  while (part->first_stripe > stripe) ++part;
  return *part;
}

void BlockTable::CloseFrom(int64_t stripe) {
  for (; stripes_ > stripe; --stripes_) {
    segment().Close();
    held_.pop_back();
  }
}

void BlockTable::Release(int64_t stripe) {
  const Part& part = PartOf(stripe);
  part.segment->Release(stripe - part.first_stripe);
}

void BlockTable::ReleaseAll() {
  for (const int64_t stripe : held_) Release(stripe);
  held_.clear();
}

}  // namespace longhaul
