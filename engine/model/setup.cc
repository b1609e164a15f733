#include "engine/model/setup.h"

#include <fmt/core.h>

#include <cmath>
#include <system_error>
#include <utility>

#include "engine/model/sampling_defaults.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

HeadShape ShapeOf(const ModelSpec& spec, const AttentionPolicy& policy, const Config& config,
                  int64_t sets) {
  // YaRN scales queries and keys alike, which comes to its square on their product.
  const double scale = spec.rope_magnitude * spec.rope_magnitude / std::sqrt(spec.head_dim);
  return {.heads = spec.heads,
          .kv_heads = spec.kv_heads,
          .head_dim = spec.head_dim,
          .block_tokens = policy.block_tokens,
          .scale = static_cast<float>(scale),
          .rope = Rope(spec.rope_frequencies),
          .sets = sets,
          .q8 = config.cache.kv == "q8"};
}

}  // namespace

Setup::Setup(const Config& config, Reporter& reporter, Platform platform)
    : config(config),
      files(platform.files ? platform.files : OpenModel(config, reporter)),
      spec(LoadModelSpec(*files)),
      model_sampling(LoadModelSampling(*files)),
      policy(config.attention, {spec.trained_tokens, spec.kv_heads, spec.sliding_window}),
      cache_dir(CacheDirFor(config.cache)),
      threads(ThreadsFor(config.model)),
      platform(CompletePlatform(std::move(platform), config, reporter)),
      steps(backend().batch_limits()),
      shape(ShapeOf(spec, policy, config, steps.sets)),
      prefill_shape(ShapeOf(spec, policy, config, steps.prefill_sets)),
      layer_shapes(spec.layers, shape),
      geometry{spec.layers * spec.kv_heads, policy.block_tokens, shape.block_bytes()} {}

int64_t Setup::answer_tokens() const { return Resolve(config.sampling, model_sampling).max_tokens; }

std::string Setup::ModelName() const {
  namespace fs = std::filesystem;
  std::error_code absent;
  const fs::path target = fs::canonical(config.model.path, absent);
  if (absent) return config.model.path;
  if (fs::is_directory(target, absent)) return target;
  // A file that is a link keeps its own name, which is what leads to the other parts of a model.
  const fs::path file = fs::absolute(config.model.path);
  return fs::canonical(file.parent_path()) / file.filename();
}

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
