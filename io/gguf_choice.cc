#include "io/gguf_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "io/gguf_names.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

using Names = std::vector<std::string>;

constexpr const char* kUsualTag = "Q4_K_M";
constexpr const char* kConfigFile = "config.json";

bool HasGguf(const Names& files) { return !MatchGguf(files, "").empty(); }

bool HasSafetensors(const Names& files) {
  return std::ranges::count(files, kSingleWeightsFile) > 0 ||
         std::ranges::count(files, kWeightsIndexFile) > 0;
}

Names Candidates(const Names& files, const std::string& tag) {
  const Names models = MatchGguf(files, tag);
  return tag.empty() && models.size() > 1 ? MatchGguf(files, kUsualTag) : models;
}

}  // namespace

bool HoldsOnlyGguf(FileSource& source) {
  const auto only_gguf = [](const Names& files) {
    return HasGguf(files) && !HasSafetensors(files);
  };
  if (const Names listed = source.ListedBefore(); !listed.empty()) return only_gguf(listed);
  const Names cached = source.List(true);
  if (HasSafetensors(cached)) return false;
  // A command that needs no weights leaves just these.
  if (!HasGguf(cached) && source.HasLocally(kConfigFile) && source.HasLocally("tokenizer.json")) {
    return false;
  }
  // Most models are settled without the list, which the hub rations more, and some mirrors lack.
  try {
    if (source.Has(kConfigFile) &&
        (source.Has(kSingleWeightsFile) || source.Has(kWeightsIndexFile))) {
      return false;
    }
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kIo && !cached.empty()) return only_gguf(cached);
    // To a mirror that sends a bare 404, a repository without config.json looks like none at all.
    if (error.code() != ErrorCode::kBadInput) throw;
  }
  try {
    return only_gguf(source.List(false));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) throw;
    return only_gguf(cached);
  }
}

std::string ChooseGguf(FileSource& source, const std::string& repo, const std::string& tag,
                       const NoticeFn& notice) {
  const std::string wanted = tag.empty() ? kUsualTag : tag;
  const Names cached = source.List(true);
  Names files = source.ListedBefore();
  // Without the list, only a plain name is sure to have no better beside it.
  Names models = files.empty() ? MatchGguf(cached, wanted, true) : Candidates(files, tag);
  if (models.size() == 1 && std::ranges::count(cached, models.front()) > 0) return models.front();
  try {
    files = source.List(false);
  } catch (const Error& error) {
    models = Candidates(cached, tag);
    if (error.code() == ErrorCode::kCancelled || models.size() != 1) throw;
    Notify(notice, fmt::format("using {} for {}, since the hub can't be asked for a closer name",
                               models.front(), tag.empty() ? repo : tag));
    return models.front();
  }
  models = Candidates(files, tag);
  if (models.size() == 1) return models.front();
  const bool several = models.size() > 1;
  if (!several) models = MatchGguf(files, "");
  if (models.empty()) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} has no GGUF files; name it without \":{}\"", repo, tag));
  }
  throw Error(ErrorCode::kBadInput,
              fmt::format("{0} has {1} for {2}; after \"{0}:\", name one of: {3}", repo,
                          several ? "several files" : "no file", wanted, fmt::join(models, ", ")));
}

}  // namespace longhaul
