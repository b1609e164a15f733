#include "engine/saved/named.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <system_error>
#include <utility>

#include "engine/saved/catalog.h"
#include "engine/saved/refresh.h"
#include "io/checksum.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

namespace fs = std::filesystem;

// Reads the document, and has the name keep it for this model.
std::unique_ptr<ReadContext> Keep(Runtime& runtime, const std::string& name, Manifest manifest,
                                  Document document, bool was_saved) {
  const Catalog catalog(runtime.setup().cache_dir);
  const std::string model = runtime.setup().ModelName();
  const uint64_t checksum = TextChecksum(document.text());
  const auto own = std::find_if(manifest.kept.begin(), manifest.kept.end(),
                                [&](const Manifest::Kept& kept) { return kept.model == model; });
  Manifest::Kept kept = own != manifest.kept.end() ? *own : Manifest::Kept{model};
  std::erase_if(manifest.kept, [&](const Manifest::Kept& other) {
    return other.model == model || checksum != manifest.text_checksum;
  });
  manifest.files = document.files();
  manifest.text_bytes = std::ssize(document.text());
  manifest.text_checksum = checksum;
  // With room for what this model adds, and for the old manifest while the new is written.
  const int64_t bytes = (catalog.Text(name, manifest) ? 0 : manifest.text_bytes) +
                        std::ssize(EncodeManifest(manifest)) + 4096;

  ContextOptions options = {.spare_bytes = bytes};
  if (manifest.date != 0) options.date = manifest.date;
  if (was_saved) {
    options.why_unsaved = fmt::format(
        "\"{}\" was saved by another model, processor, setting or version, or has lost files",
        name);
  }
  auto context = std::make_unique<ReadContext>(runtime, std::move(document), options);

  const Reading& reading = *context->reading();
  kept.tokens = context->tokens();
  if (reading.cached_tokens < std::ssize(reading.tokens) / 2)
    kept.tokens_per_s = reading.tokens_per_s;
  kept.pins = PinsOf(reading);
  manifest.kept.insert(manifest.kept.begin(), kept);
  manifest.date = context->prompter().date();
  const File lock = runtime.disk().folder().Lock();
  runtime.disk().MakeRoom(bytes);
  catalog.Write(name, manifest, context->prompter().document().text());
  return context;
}

std::string DescribeChanges(const std::string& name, const Refresh& refresh,
                            const Manifest& manifest, const std::string& model) {
  constexpr size_t kMostNames = 5;
  const size_t count = refresh.paths.size();
  std::string text =
      fmt::format("since \"{}\" was read, {} changed: {}{}", name,
                  count == 1 ? "a file has" : fmt::format("{} files have", count),
                  fmt::join(std::span(refresh.paths).first(std::min(count, kMostNames)), ", "),
                  count > kMostNames ? fmt::format(" and {} more", count - kMostNames) : "");
  text += fmt::format(
      "\n  answers come from the text as it was; read --refresh would read about {} tokens",
      refresh.tokens_to_read);
  for (const Manifest::Kept& kept : manifest.kept) {
    if (kept.model != model || !(kept.tokens_per_s > 0)) continue;
    text += fmt::format(", in {:.0f} s",
                        std::ceil(static_cast<double>(refresh.tokens_to_read) / kept.tokens_per_s));
  }
  return text;
}

}  // namespace

void RequireNaming(Runtime& runtime, const std::string& name) {
  CheckContextName(name);
  if (!runtime.setup().persists()) {
    throw Error(
        ErrorCode::kBadInput,
        "a named context is kept on disk, so it needs cache.persist = true and a cache.disk "
        "above 0");
  }
  runtime.disk().folder().Lock();
}

std::unique_ptr<ReadContext> ReadNamed(Runtime& runtime, const std::string& name, Document document,
                                       const std::vector<fs::path>& paths) {
  Manifest manifest = Catalog(runtime.setup().cache_dir).Find(name).value_or(Manifest());
  manifest.date = 0;
  std::error_code error;
  manifest.base = fs::current_path(error);
  const bool rereadable = std::all_of(paths.begin(), paths.end(), [&](const fs::path& path) {
    return path != "-" && !path.native().starts_with("/dev/std") &&
           (fs::is_regular_file(path, error) || fs::is_directory(path, error));
  });
  manifest.paths = rereadable ? paths : std::vector<fs::path>();
  return Keep(runtime, name, std::move(manifest), std::move(document), false);
}

NamedText LoadNamedText(Runtime& runtime, const std::string& name) {
  RequireNaming(runtime, name);
  const Catalog catalog(runtime.setup().cache_dir);
  const File lock = runtime.disk().folder().Lock();
  Manifest manifest = catalog.Require(name);
  std::optional<std::string> text = catalog.Text(name, manifest);
  if (!text) {
    throw Error(
        ErrorCode::kBadInput,
        fmt::format("the saved text of \"{}\" is damaged; read its files under that name again",
                    name));
  }
  NamedText named = {Document(std::move(*text), std::move(manifest.files))};
  if (manifest.date != 0) named.date = manifest.date;
  return named;
}

int64_t NamedTextBytes(Runtime& runtime, const std::string& name) {
  RequireNaming(runtime, name);
  return Catalog(runtime.setup().cache_dir).Require(name).text_bytes;
}

std::unique_ptr<ReadContext> OpenNamed(Runtime& runtime, const std::string& name, bool refresh) {
  RequireNaming(runtime, name);
  Reporter& reporter = runtime.reporter();
  const Catalog catalog(runtime.setup().cache_dir);
  Manifest manifest;
  std::optional<std::string> text;
  {
    const File lock = runtime.disk().folder().Lock();
    manifest = catalog.Require(name);
    text = catalog.Text(name, manifest);
  }
  if (refresh && manifest.paths.empty()) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("\"{}\" wasn't read from files, so it can't be refreshed", name));
  }

  std::optional<Document> now;
  try {
    if (!manifest.paths.empty()) {
      now = Document::Load(manifest.paths, refresh ? reporter.NoticeCallback() : nullptr,
                           manifest.base);
    }
  } catch (const Error& error) {
    if (refresh) throw;
    reporter.Notice(
        fmt::format("\"{}\" can't be checked against its files: {}", name, error.what()));
  }
  if (!text) {
    if (!now || (!refresh && TextChecksum(now->text()) != manifest.text_checksum)) {
      throw Error(
          ErrorCode::kBadInput,
          fmt::format("the saved text of \"{}\" is damaged, and its files no longer give it; "
                      "read them under that name again",
                      name));
    }
    reporter.Notice(
        fmt::format("the saved text of \"{}\" was damaged; its files replace it", name));
    return Keep(runtime, name, std::move(manifest), std::move(*now), !refresh);
  }

  Document saved(std::move(*text), manifest.files);
  Refresh changes;
  if (now)
    changes = PlanRefresh(saved, std::move(*now), runtime.tokenizer(), runtime.setup().rules);
  if (!changes.paths.empty() && refresh) {
    return Keep(runtime, name, std::move(manifest), std::move(changes.document), false);
  }
  if (!changes.paths.empty()) {
    reporter.Notice(DescribeChanges(name, changes, manifest, runtime.setup().ModelName()));
  }
  return Keep(runtime, name, std::move(manifest), std::move(saved), true);
}

}  // namespace longhaul
