// The safetensors format: the length of a JSON header in 8 bytes, the header, then the data.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/dtype.h"
#include "io/file.h"

namespace longhaul {

struct SafetensorsEntry {
  std::string name;
  std::string type_name;
  std::optional<DType> type;  // Nullopt for the types that Longhaul doesn't compute with.
  std::vector<int64_t> shape;
  int64_t offset;  // From the start of the file.
  int64_t bytes;
};

// Throws Error(kBadInput) naming the file, unless the tensors cover its data exactly and each one
// that has a `type` is of the size that its shape implies.
std::vector<SafetensorsEntry> ReadSafetensorsHeader(const File& file);

// Reads a model.safetensors.index.json: for each tensor, its shard's path below the model's folder.
std::map<std::string, std::string> ReadSafetensorsIndex(const std::filesystem::path& path);

}  // namespace longhaul
