#include "engine/model/setup.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/layers/recurrent_layer.h"
#include "engine/model/layer_split.h"
#include "engine/model/sampling_defaults.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

ModelSpec SpecOf(ModelFiles& files, const Platform& platform) {
  ModelSpec spec = LoadModelSpec(files);
  spec.stored_type = platform.stored_type.value_or(spec.stored_type);
  return spec;
}

std::vector<LayerLanes> AssignLanes(const ModelSpec& spec, const Config& config, int64_t sets) {
  std::vector<LayerLanes> all(spec.layers.size());
  int64_t next = 0;
  for (size_t i = 0; i < all.size(); ++i) {
    const LayerSpec& layer = spec.layers[i];
    if (layer.recurrent) continue;
    HeadShape sizes = spec.HeadsOf(layer);
    sizes.block_tokens = config.attention.block_tokens;
    sizes.sets = sets;
    sizes.q8 = config.cache.kv == "q8";
    const int64_t heads_per_lane = spec.head_dim / sizes.head_dim;
    const std::optional<int64_t>& source = layer.attention.kv_source;
    all[i] = {layer.attention.Shape(sizes), source ? all[*source].first : next,
              CeilDiv(sizes.kv_heads, heads_per_lane), heads_per_lane};
    if (!source) next += all[i].count;
  }
  return all;
}

bool HasModelsHeads(const ModelSpec& spec, const LayerLanes& layer) {
  return layer.shape.kv_heads == spec.kv_heads && layer.shape.head_dim == spec.head_dim;
}

HeadShape FullShape(const ModelSpec& spec, std::span<const LayerLanes> lanes) {
  return std::ranges::find_if(lanes,
                              [&](const LayerLanes& layer) { return HasModelsHeads(spec, layer); })
      ->shape;
}

std::vector<int64_t> LaneWindows(const ModelSpec& spec, std::span<const LayerLanes> lanes) {
  std::vector<int64_t> windows;
  for (size_t i = 0; i < lanes.size(); ++i) {
    if (lanes[i].shape.stores)
      windows.insert(windows.end(), lanes[i].count, spec.layers[i].attention.sliding_window);
  }
  return windows;
}

void RequireUsablePolicy(const Setup& setup) {
  if (setup.policy.first_chunk && setup.geometry.state_bytes > 0) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("attention.read is \"retrieve\", which a model with recurrent layers, "
                            "such as {}, can't do; leave it at \"window\"",
                            setup.files->name()));
  }
  for (size_t i = 0; i < setup.lanes.size(); ++i) {
    const LayerLanes& layer = setup.lanes[i];
    if (layer.count == 0 || HasModelsHeads(setup.spec, layer) || setup.policy.sliding[layer.first])
      continue;
    throw Error(ErrorCode::kBadInput,
                fmt::format("attention.window_tokens comes to {}, but must hold the {} tokens that "
                            "the sliding layers of {} see",
                            setup.policy.window_tokens(),
                            setup.spec.layers[i].attention.sliding_window, setup.files->name()));
  }
}

}  // namespace

Setup::Setup(const Config& config, Reporter& reporter, Platform platform,
             const std::optional<ModelSpec>& spec)
    : config(config),
      files(platform.files ? platform.files : OpenModel(config, reporter)),
      spec(spec ? *spec : SpecOf(*files, platform)),
      model_sampling(LoadModelSampling(*files)),
      cache_dir(CacheDirFor(config.cache)),
      threads(ThreadsFor(config.model)),
      platform(CompletePlatform(std::move(platform), config, reporter)),
      steps(backend().batch_limits()),
      lanes(AssignLanes(this->spec, config, steps.sets)),
      prefill_lanes(AssignLanes(this->spec, config, steps.prefill_sets)),
      shape(FullShape(this->spec, lanes)),
      prefill_shape(FullShape(this->spec, prefill_lanes)),
      geometry{std::ssize(LaneWindows(this->spec, lanes)), shape.block_tokens, shape.block_bytes(),
               RecurrentLayer::Sizes(this->spec.layers).state_bytes()},
      policy(config.attention,
             {this->spec.trained_tokens, LaneWindows(this->spec, lanes),
              this->spec.LayerParameters(), this->spec.measured, geometry.state_blocks()}),
      partitions(SplitLayers(*this)) {
  RequireUsablePolicy(*this);
}

const Partition& Setup::PartitionOf(int64_t layer) const {
  return *std::ranges::upper_bound(partitions, layer, {}, &Partition::end_layer);
}

std::string Setup::DeviceName() const {
  std::string name = partitions.front().device->name();
  for (const Partition& partition : std::span(partitions).subspan(1)) {
    const std::string own = partition.device->name();
    name += "," + own.substr(own.find(':') + 1);
  }
  return name;
}

std::string Setup::BackendName() const {
  std::string name = partitions.front().backend->name();
  if (AreAlike(partitions)) return name;
  for (const Partition& partition : std::span(partitions).subspan(1))
    name += fmt::format("; from layer {}, {}", partition.first_layer, partition.backend->name());
  return name;
}

void Setup::Synchronize() const {
  for (const Partition& partition : partitions) partition.device->Synchronize();
}

int64_t Setup::IndexedLanes(const Partition& partition) const {
  return std::count(policy.sliding.begin() + partition.first_lane,
                    policy.sliding.begin() + partition.end_lane, false);
}

int64_t Setup::MostCopyLanes(const Partition& partition) const {
  return std::min(policy.copy_lanes, IndexedLanes(partition));
}

HeadShape Setup::LargestShape() const {
  HeadShape largest = shape;
  for (const LayerLanes& layer : lanes)
    largest.kv_heads = std::max(largest.kv_heads, layer.shape.kv_heads);
  return largest;
}

std::vector<const HeadShape*> Setup::IndexedShapes() const {
  std::vector<const HeadShape*> shapes;
  for (const LayerLanes& layer : lanes) {
    if (!layer.shape.stores) continue;
    for (int64_t lane = layer.first; lane < layer.first + layer.count; ++lane)
      shapes.push_back(policy.sliding[lane] ? nullptr : &layer.shape);
  }
  return shapes;
}

int64_t Setup::answer_tokens() const { return Resolve(config.sampling, model_sampling).max_tokens; }

void Setup::NoticeLength(int64_t tokens, Reporter& reporter) const {
  if (std::min(tokens, policy.exact_tokens) > spec.trained_tokens) {
    reporter.Notice(fmt::format(
        "attention.exact_tokens keeps attention exact past the {} tokens that the model was "
        "trained on, where its answers may be poor",
        spec.trained_tokens));
  }
  if (tokens <= policy.exact_tokens) return;
  for (const std::string& adjustment : policy.adjustments) reporter.Notice(adjustment);
}

}  // namespace longhaul
