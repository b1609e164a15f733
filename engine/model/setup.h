// Everything that is known about a model and the machine before any weight is loaded.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/geometry.h"
#include "cache/partition.h"
#include "engine/attention/layer_lanes.h"
#include "engine/attention/policy.h"
#include "engine/common/platform.h"
#include "engine/common/reporter.h"
#include "engine/model/open.h"
#include "engine/model/spec.h"
#include "io/model_files.h"
#include "kernels/backend.h"
#include "kernels/device.h"
#include "longhaul/config.h"

namespace longhaul {

// Its parts refer to each other, so it stays where it was made.
struct Setup {
  // `spec` stands in for the one that the files describe.
  Setup(const Config& config, Reporter& reporter, Platform platform,
        const std::optional<ModelSpec>& spec = std::nullopt);
  Setup(const Setup&) = delete;
  Setup& operator=(const Setup&) = delete;

  // This and backend() are the last partition's.
  Device& device() const { return *platform.device; }
  bool on_gpu() const { return device().link() != nullptr; }
  Device& host() const { return on_gpu() ? device().link()->host() : device(); }
  Backend& backend() const { return *platform.backend; }
  const Partition& PartitionOf(int64_t layer) const;
  // Such as "cpu" or "cuda:0,1".
  std::string DeviceName() const;
  // As a back end's name: setups that have the same one give the same bits.
  std::string BackendName() const;
  // Waits for every device.
  void Synchronize() const;
  bool persists() const { return config.cache.persists(); }
  // sampling.max_tokens, as an Engine takes it.
  int64_t answer_tokens() const;
  std::string ModelName() const { return ModelNameOf(config.model.path); }

  // `shape`, with as many KV heads as any layer has.
  HeadShape LargestShape() const;
  // Of a partition's lanes, those that may select, and the most that may be copy heads.
  int64_t IndexedLanes(const Partition& partition) const;
  int64_t MostCopyLanes(const Partition& partition) const;
  // By lane. Those that never select have none.
  std::vector<const HeadShape*> IndexedShapes() const;

  // Gives the notices that a text of this length calls for.
  void NoticeLength(int64_t tokens, Reporter& reporter) const;

  const Config config;
  const std::shared_ptr<ModelFiles> files;
  const ModelSpec spec;
  const SamplingSettings model_sampling;  // What "auto" stands for.
  const std::filesystem::path cache_dir;
  const int threads;
  const Platform platform;
  const BatchLimits steps;
  // By layer. The second differs only in its sets.
  const std::vector<LayerLanes> lanes;
  const std::vector<LayerLanes> prefill_lanes;
  // The sizes of every layer of full attention, with the first one's RoPE.
  const HeadShape shape;
  const HeadShape prefill_shape;
  const Geometry geometry;
  const AttentionPolicy policy;
  const std::vector<Partition> partitions;
};

}  // namespace longhaul
