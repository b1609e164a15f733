#include "engine/model/layer_split.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "engine/layers/recurrent_layer.h"
#include "engine/model/setup.h"
#include "engine/model/weight_layout.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

// Not between a layer and one that reads its keys and values.
bool CanCutBefore(const ModelSpec& spec, int64_t layer) {
  return std::ranges::none_of(std::span(spec.layers).subspan(layer), [&](const LayerSpec& later) {
    return later.attention.kv_source.value_or(layer) < layer;
  });
}

// [n] is for the first n layers. It goes by config.json, so a download doesn't move a cut.
std::vector<int64_t> RunningWeightBytes(const Setup& setup) {
  WeightLayout layout(setup, false, nullptr);
  std::vector<int64_t> bytes = {0};
  for (int64_t layer = 0; layer < setup.spec.layer_count(); ++layer) {
    layout.PlaceLayer(layer);
    for (int64_t expert = 0; expert < setup.spec.layers[layer].mlp.experts.count; ++expert)
      layout.PlaceExpert(layer, expert);
    bytes.push_back(layout.bytes());
  }
  return bytes;
}

// The cuts that leave the fullest GPU least full. Unlike cards round differently, so there the cuts
// shape the answer, and must not depend on what other programs are using.
std::vector<int64_t> ChooseCuts(const Setup& setup, std::span<const Partition> partitions) {
  struct Choice {
    double fullest = std::numeric_limits<double>::infinity();
    std::vector<int64_t> cuts;
  };
  const int64_t layers = setup.spec.layer_count();
  const std::vector<int64_t> running = RunningWeightBytes(setup);
  // By the number of layers that the GPUs so far take.
  std::vector<Choice> best(layers + 1);
  best[0].fullest = 0;
  for (const Partition& partition : partitions) {
    const Link& link = *partition.device->link();
    const int64_t room = AreAlike(partitions) ? link.AvailableBytes() : link.TotalBytes();
    WeightLayout shared(setup, false, nullptr);
    shared.PlaceShared(partition);
    std::vector<Choice> next(layers + 1);
    for (int64_t first = 0; first < layers; ++first) {
      if (!CanCutBefore(setup.spec, first)) continue;
      for (int64_t end = first + 1; end <= layers; ++end) {
        const double fullest =
            std::max(best[first].fullest,
                     static_cast<double>(shared.bytes() + running[end] - running[first]) /
                         static_cast<double>(std::max<int64_t>(room, 1)));
        if (fullest >= next[end].fullest) continue;
        next[end] = {fullest, best[first].cuts};
        if (!partition.is_first()) next[end].cuts.push_back(first);
      }
    }
    best = std::move(next);
  }
  if (!best.back().cuts.empty()) return best.back().cuts;
  throw Error(ErrorCode::kBadInput,
              fmt::format("model.device names {} GPUs, but the {} layers of {} can't be cut into "
                          "so many parts; name fewer",
                          partitions.size(), layers, setup.files->name()));
}

}  // namespace

std::vector<Partition> SplitLayers(const Setup& setup) {
  const Platform& platform = setup.platform;
  std::vector<Partition> partitions;
  partitions.reserve(platform.earlier_gpus.size() + 1);
  for (const Gpu& gpu : platform.earlier_gpus) {
    partitions.push_back({.index = partitions.size(),
                          .device = gpu.device.get(),
                          .backend = gpu.backend.get(),
                          .is_last = false});
  }
  partitions.push_back(
      {.index = partitions.size(), .device = &setup.device(), .backend = &setup.backend()});
  const std::vector<int64_t> cuts =
      platform.cuts.size() + 1 == partitions.size() ? platform.cuts : ChooseCuts(setup, partitions);
  Partition before;
  for (Partition& partition : partitions) {
    partition.first_layer = before.end_layer;
    partition.end_layer = partition.is_last ? setup.spec.layer_count() : cuts[partition.index];
    partition.first_lane = partition.end_lane = before.end_lane;
    for (const LayerLanes& layer : partition.Of(setup.lanes))
      partition.end_lane = std::max(partition.end_lane, layer.first + layer.count);
    partition.state_offset = before.state_offset + before.state_bytes;
    partition.state_bytes = RecurrentLayer::Sizes(partition.Of(setup.spec.layers)).state_bytes();
    before = partition;
  }
  return partitions;
}

}  // namespace longhaul
