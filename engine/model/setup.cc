#include "engine/model/setup.h"

#include <fmt/core.h>

#include <cmath>
#include <system_error>
#include <utility>

#include "longhaul/error.h"

namespace longhaul {
namespace {

HeadShape ShapeOf(const ModelSpec& spec, const Rules& rules, int64_t sets) {
  // YaRN scales queries and keys alike, which comes to its square on their product.
  const double scale = spec.rope_magnitude * spec.rope_magnitude / std::sqrt(spec.head_dim);
  return {.heads = spec.heads,
          .kv_heads = spec.kv_heads,
          .head_dim = spec.head_dim,
          .block_tokens = rules.block_tokens,
          .scale = static_cast<float>(scale),
          .rope = Rope(spec.rope_frequencies),
          .sets = sets};
}

}  // namespace

std::unique_ptr<ModelFiles> OpenModel(const Config& config, Reporter& reporter) {
  config.Validate();
  if (config.model.path.empty()) {
    throw Error(ErrorCode::kBadInput,
                "no model is named; set model.path to a folder or a Hugging Face id");
  }
  return OpenModelFiles(
      config.model.path,
      {.notice = reporter.NoticeCallback(),
       .progress = [&reporter](std::string_view file, int64_t done, int64_t total) {
         reporter.Report({Progress::Stage::kDownload, file, done, total});
         reporter.ThrowIfCancelled();
       }});
}

Tokenizer LoadTokenizer(ModelFiles& files) {
  const std::optional<std::filesystem::path> path = files.Find("tokenizer.json");
  if (!path)
    throw Error(ErrorCode::kBadInput, fmt::format("{} has no tokenizer.json", files.name()));
  return Tokenizer::FromFile(*path);
}

void NoticeDroppedBytes(const Encoding& encoding, Reporter& reporter) {
  if (encoding.dropped_bytes == 0) return;
  reporter.Notice(fmt::format(
      "the model's vocabulary has no token for {} bytes of the text, so it won't see them",
      encoding.dropped_bytes));
}

Setup::Setup(const Config& config, Reporter& reporter, Platform platform)
    : config(config),
      files(platform.files ? platform.files : OpenModel(config, reporter)),
      spec(LoadModelSpec(*files)),
      rules(config.attention, spec),
      cache_dir(CacheDirFor(config.cache)),
      threads(ThreadsFor(config.model)),
      platform(CompletePlatform(std::move(platform), config, reporter)),
      steps(backend().step_rules()),
      shape(ShapeOf(spec, rules, steps.sets)),
      reading_shape(ShapeOf(spec, rules, steps.reading_sets)),
      geometry{spec.layers * spec.kv_heads, rules.block_tokens, shape.block_bytes()} {}

bool Setup::persists() const {
  const Capacity& disk = config.cache.disk;
  return config.cache.persist && (disk.unit == Capacity::Unit::kAuto || disk.amount > 0);
}

std::string Setup::ModelName() const {
  std::error_code absent;
  const std::filesystem::path folder = std::filesystem::canonical(config.model.path, absent);
  return absent ? config.model.path : folder.string();
}

void Setup::NoticeLength(int64_t tokens, Reporter& reporter) const {
  if (std::min(tokens, rules.exact_tokens) > spec.trained_tokens) {
    reporter.Notice(fmt::format(
        "attention.exact_tokens keeps attention exact past the {} tokens that the model was "
        "trained on, where its answers may be poor",
        spec.trained_tokens));
  }
  if (tokens <= rules.exact_tokens) return;
  for (const std::string& adjustment : rules.adjustments) reporter.Notice(adjustment);
}

}  // namespace longhaul
