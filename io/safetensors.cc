#include "io/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "io/json.h"
#include "io/lfs_pointer.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

using Json = nlohmann::json;

constexpr int64_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

[[noreturn]] void Reject(const File& file, std::string_view reason) {
  throw Error(ErrorCode::kBadInput,
              fmt::format("{} is damaged: {}\n  delete it and download it again",
                          file.path().string(), reason));
}

std::string ReadText(const File& file, int64_t offset, int64_t bytes) {
  std::string text(bytes, '\0');
  file.ReadAt(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

std::string ReadHeaderText(const File& file) {
  const int64_t file_bytes = file.Size();
  const std::string start = ReadText(file, 0, std::min<int64_t>(file_bytes, 64));
  RejectLfsPointer(start, file.path().string());
  if (file_bytes < kLengthBytes) Reject(file, fmt::format("it has only {} bytes", file_bytes));
  uint64_t length = 0;
  std::memcpy(&length, start.data(), sizeof length);
  if (length > std::min<uint64_t>(kMaxHeaderBytes, file_bytes - kLengthBytes)) {
    Reject(file,
           fmt::format("it claims a header of {} bytes, and has {} in all", length, file_bytes));
  }
  return ReadText(file, kLengthBytes, static_cast<int64_t>(length));
}

std::optional<DType> TypeNamed(std::string_view name) {
  if (name == "F32") return DType::kF32;
  if (name == "F16") return DType::kF16;
  if (name == "BF16") return DType::kBf16;
  return std::nullopt;
}

// Nullopt unless object[key] is a list of sizes, each small enough to add to another.
std::optional<std::vector<int64_t>> Sizes(const Json& object, const char* key) {
  constexpr uint64_t kMaxSize = std::numeric_limits<int64_t>::max() / 2;
  const auto list = object.find(key);
  if (list == object.end() || !list->is_array()) return std::nullopt;
  std::vector<int64_t> sizes;
  for (const Json& item : *list) {
    if (!item.is_number_unsigned() || item.get<uint64_t>() > kMaxSize) return std::nullopt;
    sizes.push_back(item.get<int64_t>());
  }
  return sizes;
}

bool ShapeFills(DType type, const std::vector<int64_t>& shape, int64_t bytes) {
  int64_t product = SizeOf(type);
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(product, extent, &product)) return false;
  }
  return product == bytes;
}

SafetensorsEntry ParseEntry(const File& file, const std::string& name, const Json& fields,
                            int64_t data_offset) {
  const auto type = fields.find("dtype");
  if (type == fields.end() || !type->is_string()) {
    Reject(file, fmt::format("tensor {} has no valid dtype", name));
  }
  std::optional<std::vector<int64_t>> shape = Sizes(fields, "shape");
  if (!shape) Reject(file, fmt::format("tensor {} has no valid shape", name));
  const std::optional<std::vector<int64_t>> range = Sizes(fields, "data_offsets");
  if (!range || range->size() != 2 || range->front() > range->back()) {
    Reject(file, fmt::format("tensor {} has no valid data_offsets", name));
  }
  const auto& type_name = type->get_ref<const std::string&>();
  SafetensorsEntry entry{.name = name,
                         .type_name = type_name,
                         .type = TypeNamed(type_name),
                         .shape = std::move(*shape),
                         .offset = data_offset + range->front(),
                         .bytes = range->back() - range->front()};
  if (entry.type && !ShapeFills(*entry.type, entry.shape, entry.bytes)) {
    Reject(file, fmt::format("tensor {} has {} bytes, which is wrong for {} of shape [{}]", name,
                             entry.bytes, type_name, fmt::join(entry.shape, ", ")));
  }
  return entry;
}

void CheckCoverage(const File& file, const std::vector<SafetensorsEntry>& entries,
                   int64_t data_offset) {
  std::multimap<std::pair<int64_t, int64_t>, const SafetensorsEntry*> in_order;
  for (const SafetensorsEntry& entry : entries) {
    in_order.insert({{entry.offset, entry.bytes}, &entry});
  }
  int64_t end = data_offset;
  for (const auto& [range, entry] : in_order) {
    if (entry->offset != end) {
      Reject(file, fmt::format("tensor {} starts at byte {}, and what precedes it ends at {}",
                               entry->name, entry->offset, end));
    }
    end += entry->bytes;
  }
  if (const int64_t size = file.Size(); size != end) {
    Reject(file, fmt::format("it is too {}, with {} bytes where its header describes {}",
                             size < end ? "short" : "long", size, end));
  }
}

bool StaysInside(const std::string& relative) {
  const std::filesystem::path path = relative;
  return path.has_filename() && path.is_relative() && relative.find('\0') == std::string::npos &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

}  // namespace

std::vector<SafetensorsEntry> ReadSafetensorsHeader(const File& file) {
  const std::string text = ReadHeaderText(file);
  const Json header = ParseUnorderedJson(text, "the header of " + file.path().string());
  if (!header.is_object()) Reject(file, "its header is not a JSON object");
  const int64_t data_offset = kLengthBytes + std::ssize(text);
  std::vector<SafetensorsEntry> entries;
  for (const auto& [name, fields] : header.get_ref<const Json::object_t&>()) {
    if (name != "__metadata__") entries.push_back(ParseEntry(file, name, fields, data_offset));
  }
  CheckCoverage(file, entries, data_offset);
  return entries;
}

std::map<std::string, std::string> ReadSafetensorsIndex(const std::filesystem::path& path) {
  const Json index = ParseUnorderedJson(ReadFile(path, kMaxHeaderBytes), path.string());
  const auto weight_map = index.find("weight_map");
  if (weight_map == index.end() || !weight_map->is_object() || weight_map->empty()) {
    throw Error(ErrorCode::kBadInput, fmt::format("{} has no weight_map", path.string()));
  }
  std::map<std::string, std::string> shards;
  for (const auto& [name, shard] : weight_map->get_ref<const Json::object_t&>()) {
    if (!shard.is_string() || !StaysInside(shard.get<std::string>())) {
      throw Error(ErrorCode::kBadInput,
                  fmt::format("{} puts {} in {}, which is not a file inside the model's folder",
                              path.string(), name, shard.dump()));
    }
    shards.emplace(name, shard.get<std::string>());
  }
  return shards;
}

}  // namespace longhaul
