#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace longhaul {

inline constexpr const char* kSingleWeightsFile = "model.safetensors";
inline constexpr const char* kWeightsIndexFile = "model.safetensors.index.json";

// Where a model's files come from. A `file` is a relative path with no "..".
class FileSource {
 public:
  virtual ~FileSource() = default;

  // A local path, after a download if need be, or nullopt if the model has no such file.
  virtual std::optional<std::filesystem::path> Find(const std::string& file) = 0;

  // Whether the model has the file. Never downloads it.
  virtual bool Has(const std::string& file) = 0;

  // Whether the file is on this machine already. Never uses the network.
  virtual bool HasLocally(const std::string& file) = 0;

  // The files that the model has, or those of them that are on this machine.
  virtual std::vector<std::string> List(bool locally) = 0;

  // All the files that the model has, if an earlier List left a record. Never uses the network.
  virtual std::vector<std::string> ListedBefore() { return {}; }
};

std::unique_ptr<FileSource> OpenFolder(std::filesystem::path path);

}  // namespace longhaul
