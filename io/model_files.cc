#include "io/model_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "io/file.h"
#include "io/file_source.h"
#include "io/gguf.h"
#include "io/gguf_choice.h"
#include "io/gguf_names.h"
#include "io/hub/hub.h"
#include "io/safetensors_model.h"
#include "io/system.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> FindParts(FileSource& source, const std::string& first,
                                const std::string& place) {
  std::vector<fs::path> paths;
  for (const std::string& part : GgufParts(first)) {
    std::optional<fs::path> path = source.Find(part);
    if (!path) throw Error(ErrorCode::kBadInput, fmt::format("{} is missing from {}", part, place));
    paths.push_back(std::move(*path));
  }
  return paths;
}

std::vector<fs::path> FindGgufInFolder(const fs::path& path) {
  const std::unique_ptr<FileSource> folder = OpenFolder(path);
  if (folder->Has("config.json")) return {};
  const std::vector<std::string> models = MatchGguf(folder->List(true), "");
  if (models.size() > 1) {
    throw Error(ErrorCode::kBadInput, fmt::format("{} holds several models; name one file: {}",
                                                  path.string(), fmt::join(models, ", ")));
  }
  return models.empty() ? std::vector<fs::path>{} : FindParts(*folder, models.front(), path);
}

std::vector<fs::path> FindGgufOnHub(const HubId& id, const std::string& tag,
                                    FetchCallbacks callbacks) {
  const NoticeFn notice = callbacks.notice;
  const auto source = OpenHubSource(id, HubOptions::FromEnvironment(), std::move(callbacks));
  if (tag.empty() && !HoldsOnlyGguf(*source)) return {};
  return FindParts(*source, ChooseGguf(*source, id.repo, tag, notice), id.repo);
}

std::unique_ptr<FileSource> OpenSource(const std::string& folder_or_id, FetchCallbacks callbacks,
                                       bool optional) {
  constexpr const char* kExpected =
      "  a model is a GGUF file, a folder with a config.json, or a Hugging Face id such as "
      "HuggingFaceTB/SmolLM2-360M-Instruct";
  if (folder_or_id.empty()) {
    throw Error(ErrorCode::kBadInput, fmt::format("no model was given\n{}", kExpected));
  }
  const fs::path path = ExpandUser(folder_or_id);
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) return OpenFolder(path);
  if (fs::exists(status)) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("the model {} is a file, and not GGUF\n{}", folder_or_id, kExpected));
  }
  if (status.type() != fs::file_type::not_found) throw FileError(error.value(), "open", path);
  if (std::optional<HubId> id = HubId::Parse(folder_or_id)) {
    HubOptions options = HubOptions::FromEnvironment();
    if (optional) {
      options.attempts = 2;
      options.lookup_timeout = std::min(options.lookup_timeout, options.glance_timeout);
    }
    return OpenHubSource(std::move(*id), std::move(options), std::move(callbacks));
  }
  throw Error(ErrorCode::kBadInput,
              fmt::format("the model folder {} does not exist\n{}", folder_or_id, kExpected));
}

}  // namespace

std::vector<fs::path> FindGguf(const std::string& name, FetchCallbacks callbacks) {
  const fs::path path = ExpandUser(name);
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) return FindGgufInFolder(path);
  if (const size_t colon = name.rfind(':'); !fs::exists(status) && colon < name.size() - 1) {
    if (const std::optional<HubId> id = HubId::Parse(name.substr(0, colon))) {
      return FindGgufOnHub(*id, name.substr(colon + 1), std::move(callbacks));
    }
  }
  if (path.extension() != ".gguf" &&
      !(fs::is_regular_file(status) && StartsAsGguf(File::OpenToRead(path)))) {
    const std::optional<HubId> id = HubId::Parse(name);
    if (!id || status.type() != fs::file_type::not_found) return {};
    return FindGgufOnHub(*id, "", std::move(callbacks));
  }
  if (error) throw FileError(error.value(), "open", path);
  return FindParts(*OpenFolder(path.parent_path()), path.filename(),
                   path.has_parent_path() ? path.parent_path() : ".");
}

std::unique_ptr<ModelFiles> OpenModelFiles(const std::string& folder_or_id,
                                           FetchCallbacks callbacks, bool optional) {
  return OpenSafetensorsModel(folder_or_id,
                              OpenSource(folder_or_id, std::move(callbacks), optional));
}

}  // namespace longhaul
