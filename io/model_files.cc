#include "io/model_files.h"

#include <fmt/format.h>

#include <map>
#include <system_error>
#include <utility>

#include "io/check.h"
#include "io/file.h"
#include "io/file_source.h"
#include "io/gguf.h"
#include "io/gguf_names.h"
#include "io/hub/hub.h"
#include "io/safetensors.h"
#include "io/system.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

namespace fs = std::filesystem;

class Folder final : public FileSource {
 public:
  explicit Folder(fs::path path) : path_(std::move(path)) {}

  std::optional<fs::path> Find(const std::string& file) override {
    const fs::path path = path_ / file;
    std::error_code error;
    // A link to nothing is a damaged model, not an optional file that was left out.
    if (fs::symlink_status(path, error).type() == fs::file_type::not_found) return std::nullopt;
    const fs::file_status status = fs::status(path, error);
    if (error) throw FileError(error.value(), "open", path);
    if (!fs::is_regular_file(status)) {
      throw Error(ErrorCode::kBadInput, fmt::format("{} is not a regular file", path.string()));
    }
    return path;
  }

  bool Has(const std::string& file) override { return Find(file).has_value(); }
  bool HasLocally(const std::string& file) override { return Has(file); }

  std::vector<std::string> List(bool /*locally*/) override {
    std::vector<std::string> files;
    std::error_code error;
    for (fs::directory_iterator entry(path_, error), end; entry != end; entry.increment(error)) {
      files.push_back(entry->path().filename());
    }
    return files;
  }

 private:
  fs::path path_;
};

class SafetensorsModel final : public ModelFiles {
 public:
  SafetensorsModel(std::string name, std::unique_ptr<FileSource> source)
      : name_(std::move(name)), source_(std::move(source)) {}

  const std::string& name() const override { return name_; }

  std::optional<fs::path> Find(const std::string& file) override { return source_->Find(file); }

  const TensorInfo* Tensor(const std::string& name) override {
    if (!weights_) weights_ = OpenWeights();
    const auto found = weights_->tensors.find(name);
    if (found == weights_->tensors.end()) return nullptr;
    const Stored& stored = found->second;
    if (!stored.unsupported_type.empty()) {
      throw Error(ErrorCode::kBadInput,
                  fmt::format("tensor {} in {} has type {}\n"
                              "  use a copy of the model in BF16, F16 or F32",
                              name, stored.info.file.string(), stored.unsupported_type));
    }
    return &stored.info;
  }

  std::vector<std::string> TensorNames() override {
    if (!weights_) weights_ = OpenWeights();
    std::vector<std::string> names;
    for (const auto& [name, stored] : weights_->tensors) names.push_back(name);
    return names;
  }

  void ReadTensor(const TensorInfo& tensor, int64_t offset_bytes,
                  std::span<std::byte> bytes) override {
    LONGHAUL_CHECK(weights_ && weights_->files.contains(tensor.file));
    LONGHAUL_CHECK(offset_bytes >= 0 && std::ssize(bytes) <= tensor.bytes - offset_bytes);
    weights_->files.at(tensor.file).ReadAt(tensor.offset + offset_bytes, bytes);
  }

 private:
  struct Stored {
    TensorInfo info;
    std::string unsupported_type;  // Empty when info.type holds.
  };

  struct Weights {
    std::map<fs::path, File> files;
    std::map<std::string, Stored> tensors;

    void Add(const fs::path& path) {
      File file = File::OpenToRead(path);
      for (SafetensorsEntry& entry : ReadSafetensorsHeader(file)) {
        tensors[entry.name] = {{entry.type.value_or(DType::kF32), std::move(entry.shape), path,
                                entry.offset, entry.bytes},
                               entry.type ? "" : fmt::format("'{}'", entry.type_name)};
      }
      files.emplace(path, std::move(file));
    }
  };

  Weights OpenWeights() {
    // One file wins over shards, as in transformers, but isn't worth a trip to the network.
    if (source_->HasLocally(kSingleWeightsFile) || !source_->HasLocally(kWeightsIndexFile)) {
      if (const std::optional<fs::path> single = source_->Find(kSingleWeightsFile)) {
        Weights weights;
        weights.Add(*single);
        return weights;
      }
    }
    if (const std::optional<fs::path> index = source_->Find(kWeightsIndexFile))
      return OpenShards(*index);
    std::string message =
        fmt::format("{} has neither {} nor {}", name_, kSingleWeightsFile, kWeightsIndexFile);
    if (source_->Has("pytorch_model.bin") || source_->Has("pytorch_model.bin.index.json")) {
      message +=
          "\n  its weights are in pytorch_model.bin, a Python pickle; load the model with "
          "transformers and call save_pretrained to get safetensors";
    }
    throw Error(ErrorCode::kBadInput, message);
  }

  Weights OpenShards(const fs::path& index) {
    std::map<std::string, std::vector<std::string>> names_by_shard;
    for (const auto& [name, shard] : ReadSafetensorsIndex(index)) {
      names_by_shard[shard].push_back(name);
    }
    Weights weights;
    for (const auto& [shard, names] : names_by_shard) {
      const std::optional<fs::path> path = source_->Find(shard);
      if (!path) {
        throw Error(ErrorCode::kBadInput, fmt::format("{} is missing from {}, though {} lists it\n"
                                                      "  download the model again",
                                                      shard, name_, kWeightsIndexFile));
      }
      Weights part;
      part.Add(*path);
      // The index decides between shards that hold the same name.
      for (const std::string& name : names) {
        if (!part.tensors.contains(name)) {
          throw Error(ErrorCode::kBadInput,
                      fmt::format("{} has no tensor {}, though {} puts it there", path->string(),
                                  name, kWeightsIndexFile));
        }
        weights.tensors.erase(name);
      }
      weights.tensors.merge(part.tensors);
      weights.files.merge(part.files);
    }
    return weights;
  }

  std::string name_;
  std::unique_ptr<FileSource> source_;
  std::optional<Weights> weights_;
};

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
  Folder folder(path);
  if (folder.Has("config.json")) return {};
  const std::vector<std::string> models = MatchGguf(folder.List(true), "");
  if (models.size() > 1) {
    throw Error(ErrorCode::kBadInput, fmt::format("{} holds several models; name one file: {}",
                                                  path.string(), fmt::join(models, ", ")));
  }
  return models.empty() ? std::vector<fs::path>{} : FindParts(folder, models.front(), path);
}

std::vector<fs::path> FindGgufOnHub(const HubId& id, const std::string& tag,
                                    FetchCallbacks callbacks) {
  const auto source = OpenHubSource(id, HubOptions::FromEnvironment(), std::move(callbacks));
  std::vector<std::string> models = MatchGguf(source->List(true), tag);
  if (models.size() == 1) return FindParts(*source, models.front(), id.repo);
  const std::vector<std::string> files = source->List(false);
  models = MatchGguf(files, tag);
  if (models.size() == 1) return FindParts(*source, models.front(), id.repo);
  const bool several = models.size() > 1;
  if (!several) models = MatchGguf(files, "");
  throw Error(
      ErrorCode::kBadInput,
      models.empty()
          ? fmt::format("{} has no GGUF files; name it without \":{}\"", id.repo, tag)
          : fmt::format("{} has {} for {}; after the colon, name one of: {}", id.repo,
                        several ? "several files" : "no file", tag, fmt::join(models, ", ")));
}

std::unique_ptr<FileSource> OpenSource(const std::string& folder_or_id, FetchCallbacks callbacks) {
  constexpr const char* kExpected =
      "  a model is a GGUF file, a folder with a config.json, or a Hugging Face id such as "
      "HuggingFaceTB/SmolLM2-360M-Instruct";
  if (folder_or_id.empty()) {
    throw Error(ErrorCode::kBadInput, fmt::format("no model was given\n{}", kExpected));
  }
  const fs::path path = ExpandUser(folder_or_id);
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) return std::make_unique<Folder>(path);
  if (fs::exists(status)) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("the model {} is a file, and not GGUF\n{}", folder_or_id, kExpected));
  }
  if (status.type() != fs::file_type::not_found) throw FileError(error.value(), "open", path);
  if (std::optional<HubId> id = HubId::Parse(folder_or_id)) {
    return OpenHubSource(std::move(*id), HubOptions::FromEnvironment(), std::move(callbacks));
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
    return {};
  }
  if (error) throw FileError(error.value(), "open", path);
  Folder folder(path.parent_path());
  return FindParts(folder, path.filename(), path.has_parent_path() ? path.parent_path() : ".");
}

std::unique_ptr<ModelFiles> OpenModelFiles(const std::string& folder_or_id,
                                           FetchCallbacks callbacks) {
  return std::make_unique<SafetensorsModel>(folder_or_id,
                                            OpenSource(folder_or_id, std::move(callbacks)));
}

}  // namespace longhaul
