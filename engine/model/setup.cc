#include "engine/model/setup.h"

#include <fmt/core.h>

#include <cmath>
#include <system_error>
#include <utility>

#include "engine/model/gguf_model.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

HeadShape ShapeOf(const ModelSpec& spec, const Rules& rules, const Config& config, int64_t sets) {
  // YaRN scales queries and keys alike, which comes to its square on their product.
  const double scale = spec.rope_magnitude * spec.rope_magnitude / std::sqrt(spec.head_dim);
  return {.heads = spec.heads,
          .kv_heads = spec.kv_heads,
          .head_dim = spec.head_dim,
          .block_tokens = rules.block_tokens,
          .scale = static_cast<float>(scale),
          .rope = Rope(spec.rope_frequencies),
          .sets = sets,
          .q8 = config.cache.kv == "q8"};
}

}  // namespace

std::unique_ptr<ModelFiles> OpenModel(const Config& config, Reporter& reporter) {
  config.Validate();
  if (config.model.path.empty()) {
    throw Error(ErrorCode::kBadInput,
                "no model is named; set model.path to a folder, a GGUF file or a Hugging Face id");
  }
  const FetchCallbacks callbacks = {
      .notice = reporter.NoticeCallback(),
      .progress = [&reporter](std::string_view file, int64_t done, int64_t total) {
        reporter.Report({Progress::Stage::kDownload, file, done, total});
        reporter.ThrowIfCancelled();
      }};
  const std::vector<std::filesystem::path> parts = FindGguf(config.model.path, callbacks);
  return parts.empty() ? OpenModelFiles(config.model.path, callbacks)
                       : OpenGgufModel(config.model.path, parts);
}

std::optional<Tokenizer> LoadTokenizerIfAny(ModelFiles& files) {
  const std::optional<ModelText> json = files.Read("tokenizer.json", Tokenizer::kMostJsonBytes);
  if (!json) return std::nullopt;
  return Tokenizer::FromJson(json->bytes, json->name);
}

Tokenizer LoadTokenizer(ModelFiles& files) {
  if (std::optional<Tokenizer> tokenizer = LoadTokenizerIfAny(files)) return std::move(*tokenizer);
  throw Error(ErrorCode::kBadInput, fmt::format("{} has no tokenizer.json", files.name()));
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
      shape(ShapeOf(spec, rules, config, steps.sets)),
      reading_shape(ShapeOf(spec, rules, config, steps.reading_sets)),
      geometry{spec.layers * spec.kv_heads, rules.block_tokens, shape.block_bytes()} {}

bool Setup::persists() const {
  const Capacity& disk = config.cache.disk;
  return config.cache.persist && (disk.unit == Capacity::Unit::kAuto || disk.amount > 0);
}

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
