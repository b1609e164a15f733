// The GGUF format, versions 2 and 3, little-endian: typed keys and values, a list of tensors, then
// their data. Every failure is Error(kBadInput) with the file's name.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"
#include "io/model_files.h"

namespace longhaul {

class GgufHeader {
 public:
  static constexpr int64_t kMostBytes = 128 << 20;
  static constexpr int64_t kMostEntries = 1 << 16;  // Of keys, and of tensors.
  static constexpr int64_t kMostItems = 1 << 22;    // Of one list.

  // A tensor of a type that is no DType is refused.
  explicit GgufHeader(const File& file);

  // Shapes are row-major, the reverse of the file's order.
  const std::map<std::string, TensorInfo>& tensors() const { return tensors_; }

  // An absent key gives nothing, and one of another kind is an error. A flag counts as a number,
  // and a lone value as a list of one. Strings are valid as long as this object, and may hold any
  // bytes.
  std::optional<double> Number(std::string_view key) const;
  std::optional<std::string_view> String(std::string_view key) const;
  std::vector<double> Numbers(std::string_view key) const;
  std::vector<std::string_view> Strings(std::string_view key) const;

  [[noreturn]] void Refuse(std::string_view reason) const;

 private:
  class Reader;

  struct Value {
    uint32_t type = 0;
    int64_t count = 0;
    int64_t offset = 0;  // In `bytes_`.
  };

  void ReadValue(Reader& reader);
  void ReadTensor(Reader& reader, const File& file);
  void PlaceTensors(int64_t header_bytes, int64_t file_bytes);

  std::string name_;
  std::string bytes_;
  std::map<std::string, Value, std::less<>> values_;
  std::map<std::string, TensorInfo> tensors_;
};

bool StartsAsGguf(const File& file);

}  // namespace longhaul
