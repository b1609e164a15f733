#include "engine/model/open.h"

#include <fmt/core.h>

#include <filesystem>
#include <system_error>
#include <utility>

#include "engine/model/gguf_model.h"
#include "longhaul/error.h"

namespace longhaul {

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
                       : OpenGgufModel(config.model.path, parts, callbacks.notice);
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

std::string ModelNameOf(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code absent;
  const fs::path target = fs::canonical(path, absent);
  if (absent) return path;
  if (fs::is_directory(target, absent)) return target;
  // A file that is a link keeps its own name, which is what leads to the other parts of a model.
  const fs::path file = fs::absolute(path);
  return fs::canonical(file.parent_path()) / file.filename();
}

}  // namespace longhaul
