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

void ExpertCache::Tier::Allocate(Device& device, int64_t count, int64_t expert_bytes) {
  std::ranges::fill(places, kNone);
  slots.clear();
  memory = {};
  if (count > 0) memory = Buffer(device, count * expert_bytes, "the experts");
  slots.resize(count);
}

int64_t ExpertCache::Tier::Evict() {
  const auto victim = std::ranges::min_element(slots, {}, &Slot::last_use);
  if (victim->expert != kNone) places[std::exchange(victim->expert, kNone)] = kNone;
  return victim - slots.begin();
}

void ExpertCache::Tier::Fill(int64_t slot, int64_t expert) {
  slots[slot].expert = expert;
  places[expert] = slot;
}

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
  own.device.places.resize(count);
  own.host.places.assign(count, kNone);
  Allocate(layer);
  stats_.peak_bytes += own.device.memory.size();
  for (int64_t expert = 0; expert < count; ++expert) {
    const int64_t slot = expert < slots_ ? expert : kNone;
    own.checksums.push_back(Read(layer, expert, slot, loader));
    if (slot != kNone) own.device.Fill(slot, expert);
  }
}

void ExpertCache::Limit(int64_t slots) {
  slots_ = std::min(slots_, slots);
  for (int64_t layer = 0; layer < std::ssize(layers_); ++layer) {
    if (!layers_[layer].checksums.empty() && std::ssize(layers_[layer].device.slots) != slots_)
      Allocate(layer);
  }
}

void ExpertCache::LimitHost(int64_t slots) {
  host_slots_ = slots;
  for (Layer& own : layers_) {
    if (own.checksums.empty() || std::ssize(own.host.slots) == slots) continue;
    setup_.Synchronize();
    own.host.Allocate(setup_.host(), slots, own.expert_bytes);
  }
}

void ExpertCache::Allocate(int64_t layer) {
  Layer& own = layers_[layer];
  own.weights.clear();
  own.device.Allocate(*setup_.PartitionOf(layer).device, slots_, own.expert_bytes);
  WeightLayout layout(setup_, true, own.device.memory.data());
  while (std::ssize(own.weights) < slots_) own.weights.push_back(layout.PlaceExpert(layer, 0));
}

uint64_t ExpertCache::Read(int64_t layer, int64_t expert, int64_t slot, TensorLoader& loader) {
  const Layer& own = layers_[layer];
  WeightLayout layout(setup_, true,
                      slot == kNone ? nullptr : own.device.memory.data() + slot * own.expert_bytes);
  if (!HaveSameTypes(layout.PlaceExpert(layer, expert), own.weights.front())) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("in {}, expert {} of layer {} has other types than its first",
                            setup_.files->name(), expert, layer));
  }
  return loader.LoadApart(layout.placements(), setup_.PartitionOf(layer));
}

void ExpertCache::Expect(int64_t layer, int64_t expert) {
  if (layers_[layer].host.places[expert] != kNone) return;
  WeightLayout layout(setup_, true, nullptr);
  layout.PlaceExpert(layer, expert);
  for (const Placement& placement : layout.placements()) {
    setup_.files->ExpectRead(*placement.tensor, placement.first_row * placement.row_bytes(),
                             placement.rows * placement.row_bytes());
  }
}

void ExpertCache::Fetch(int64_t layer, int64_t expert) {
  Layer& own = layers_[layer];
  Device& device = *setup_.PartitionOf(layer).device;
  const int64_t bytes = own.expert_bytes;
  const int64_t slot = own.device.Evict();
  std::byte* data = own.device.memory.data() + slot * bytes;
  if (const int64_t below = own.host.places[expert]; below != kNone) {
    Link& link = *device.link();
    link.HoldKernelsFor(link.Upload(data, own.host.memory.bytes().subspan(below * bytes, bytes)));
  } else if (Read(layer, expert, slot, loader_) != own.checksums[expert]) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} has changed since it was loaded, and its experts are read as "
                            "they are needed\n  start again",
                            setup_.files->name()));
  } else if (!own.host.slots.empty()) {
    const int64_t spare = own.host.Evict();
    device.CopyOut(own.host.memory.data() + spare * bytes, data, bytes);
    own.host.Fill(spare, expert);
  }
  own.device.Fill(slot, expert);
}

const MlpWeights& ExpertCache::Use(int64_t layer, int64_t expert) {
  Layer& own = layers_[layer];
  const bool missing = !Has(layer, expert);
  ++(missing ? stats_.misses : stats_.hits);
  if (missing) Fetch(layer, expert);
  ++uses_;
  for (Tier* tier : {&own.device, &own.host}) {
    if (tier->places[expert] != kNone) tier->slots[tier->places[expert]].last_use = uses_;
  }
  return own.weights[own.device.places[expert]];
}

}  // namespace longhaul
