#include "engine/model/expert_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "longhaul/error.h"

namespace longhaul {
namespace {

bool HaveSameTypes(const MlpWeights& a, const MlpWeights& b) {
  const auto same = [](const Linear& x, const Linear& y) {
    return std::ranges::equal(x.matrices, y.matrices, {}, &Matrix::type, &Matrix::type);
  };
  return same(a.gate_up, b.gate_up) && same(a.down, b.down);
}

}  // namespace

ExpertCache::ExpertCache(const Setup& setup, int64_t slots)
    : setup_(setup),
      slots_(std::min(slots, setup.spec.Experts())),
      layers_(setup.spec.layer_count()),
      loader_(setup) {}

void ExpertCache::Load(int64_t layer, TensorLoader& loader) {
  const int64_t count = setup_.spec.layers[layer].mlp.experts.count;
  if (count == 0) return;
  Layer& own = layers_[layer];
  WeightLayout first(setup_, true, nullptr);
  first.PlaceExpert(layer, 0);
  own.expert_bytes = first.bytes();
  own.places.resize(count);
  Allocate(layer);
  stats_.peak_bytes += own.memory.size();
  for (int64_t expert = 0; expert < count; ++expert) {
    const int64_t slot = expert < slots_ ? expert : kNone;
    own.checksums.push_back(Read(layer, expert, slot, loader));
    own.places[expert] = slot;
    if (slot != kNone) own.slots[slot].expert = expert;
  }
}

void ExpertCache::Limit(int64_t slots) {
  slots_ = std::min(slots_, slots);
  for (int64_t layer = 0; layer < std::ssize(layers_); ++layer) {
    if (!layers_[layer].places.empty() && std::ssize(layers_[layer].slots) != slots_)
      Allocate(layer);
  }
}

void ExpertCache::Allocate(int64_t layer) {
  Layer& own = layers_[layer];
  std::ranges::fill(own.places, kNone);
  own.slots.clear();
  own.memory = {};
  own.memory = Buffer(setup_.device(), slots_ * own.expert_bytes, "the experts");
  std::vector<Slot> slots;
  slots.reserve(slots_);
  WeightLayout layout(setup_, true, own.memory.data());
  while (std::ssize(slots) < slots_) slots.push_back({layout.PlaceExpert(layer, 0)});
  own.slots = std::move(slots);
}

uint64_t ExpertCache::Read(int64_t layer, int64_t expert, int64_t slot, TensorLoader& loader) {
  const Layer& own = layers_[layer];
  WeightLayout layout(setup_, true,
                      slot == kNone ? nullptr : own.memory.data() + slot * own.expert_bytes);
  if (!HaveSameTypes(layout.PlaceExpert(layer, expert), own.slots.front().weights)) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("in {}, expert {} of layer {} has other types than its first",
                            setup_.files->name(), expert, layer));
  }
  return loader.LoadApart(layout.placements());
}

const MlpWeights& ExpertCache::Use(int64_t layer, int64_t expert) {
  Layer& own = layers_[layer];
  int64_t& place = own.places[expert];
  ++(place == kNone ? stats_.misses : stats_.hits);
  if (place == kNone) {
    const auto victim = std::ranges::min_element(own.slots, {}, &Slot::last_use);
    if (victim->expert != kNone) own.places[std::exchange(victim->expert, kNone)] = kNone;
    const int64_t slot = victim - own.slots.begin();
    if (Read(layer, expert, slot, loader_) != own.checksums[expert]) {
      throw Error(ErrorCode::kBadInput,
                  fmt::format("{} has changed since it was loaded, and its experts are read as "
                              "they are needed\n  start again",
                              setup_.files->name()));
    }
    victim->expert = expert;
    place = slot;
  }
  own.slots[place].last_use = ++uses_;
  return own.slots[place].weights;
}

}  // namespace longhaul
