// Everything that is known about a model and the machine before any weight is loaded.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/geometry.h"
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
  Setup(const Config& config, Reporter& reporter, Platform platform);
  Setup(const Setup&) = delete;
  Setup& operator=(const Setup&) = delete;

  Device& device() const { return *platform.device; }
  bool on_gpu() const { return device().link() != nullptr; }
  Device& host() const { return on_gpu() ? device().link()->host() : device(); }
  Backend& backend() const { return *platform.backend; }
  bool persists() const { return config.cache.persists(); }
  // sampling.max_tokens, as an Engine takes it.
  int64_t answer_tokens() const;
  std::string ModelName() const { return ModelNameOf(config.model.path); }

  // Gives the notices that a text of this length calls for.
  void NoticeLength(int64_t tokens, Reporter& reporter) const;

  const Config config;
  const std::shared_ptr<ModelFiles> files;
  const ModelSpec spec;
  const SamplingSettings model_sampling;  // What "auto" stands for.
  const AttentionPolicy policy;
  const std::filesystem::path cache_dir;
  const int threads;
  const Platform platform;
  const BatchLimits steps;
  const std::vector<HeadShape> layer_shapes;          // They differ only in RoPE and scale.
  const std::vector<HeadShape> prefill_layer_shapes;  // The same, but for their sets.
  // The first layer's, for the sizes that all share.
  const HeadShape shape;
  const HeadShape prefill_shape;
  const Geometry geometry;
};

}  // namespace longhaul
