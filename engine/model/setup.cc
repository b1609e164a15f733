#include "engine/model/setup.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/model/sampling_defaults.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

std::vector<HeadShape> LayerShapes(const ModelSpec& spec, const AttentionPolicy& policy,
                                   const Config& config, int64_t sets) {
  const HeadShape sizes = {.heads = spec.heads,
                           .kv_heads = spec.kv_heads,
                           .head_dim = spec.head_dim,
                           .block_tokens = policy.block_tokens,
                           .sets = sets,
                           .q8 = config.cache.kv == "q8"};
  std::vector<HeadShape> shapes;
  shapes.reserve(spec.layers.size());
  for (const LayerSpec& layer : spec.layers) shapes.push_back(layer.attention.Shape(sizes));
  return shapes;
}

}  // namespace

Setup::Setup(const Config& config, Reporter& reporter, Platform platform)
    : config(config),
      files(platform.files ? platform.files : OpenModel(config, reporter)),
      spec(LoadModelSpec(*files)),
      model_sampling(LoadModelSampling(*files)),
      policy(config.attention,
             {spec.trained_tokens, spec.kv_heads, spec.SlidingWindows(), spec.LayerParameters()}),
      cache_dir(CacheDirFor(config.cache)),
      threads(ThreadsFor(config.model)),
      platform(CompletePlatform(std::move(platform), config, reporter)),
      steps(backend().batch_limits()),
      layer_shapes(LayerShapes(spec, policy, config, steps.sets)),
      prefill_layer_shapes(LayerShapes(spec, policy, config, steps.prefill_sets)),
      shape(layer_shapes.front()),
      prefill_shape(prefill_layer_shapes.front()),
      geometry{spec.layer_count() * spec.kv_heads, policy.block_tokens, shape.block_bytes()} {}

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
