#include "io/gguf.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "io/lfs_pointer.h"
#include "io/printable.h"

namespace longhaul {
namespace {

constexpr std::string_view kMagic = "GGUF";
constexpr uint32_t kString = 8;
constexpr uint32_t kList = 9;
constexpr int64_t kMostElements = int64_t{1} << 48;

template <typename T>
T As(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

struct NumberType {
  int64_t bytes = 0;  // 0 for what is no number.
  double (*read)(const char*) = nullptr;
};

template <typename T>
constexpr NumberType kAs = {sizeof(T),
                            [](const char* at) { return static_cast<double>(As<T>(at)); }};

// By the format's number for them.
constexpr std::array<NumberType, 13> kNumberTypes = {
    kAs<uint8_t>,  kAs<int8_t>,  kAs<uint16_t>, kAs<int16_t>, kAs<uint32_t>,
    kAs<int32_t>,  kAs<float>,   kAs<uint8_t>,  NumberType{}, NumberType{},
    kAs<uint64_t>, kAs<int64_t>, kAs<double>};

// The same for tensors. The gaps are types that the format has dropped.
constexpr std::array<std::string_view, 42> kTensorTypes = {
    "F32",     "F16",   "Q4_0",   "Q4_1",  "",      "",       "Q5_0", "Q5_1",    "Q8_0",
    "Q8_1",    "Q2_K",  "Q3_K",   "Q4_K",  "Q5_K",  "Q6_K",   "Q8_K", "IQ2_XXS", "IQ2_XS",
    "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",   "I16",     "I32",
    "I64",     "F64",   "IQ1_M",  "BF16",  "",      "",       "",     "TQ1_0",   "TQ2_0",
    "",        "",      "",       "MXFP4", "NVFP4", "Q1_0"};

std::string StartOf(const File& file) {
  std::string start(std::min<int64_t>(file.Size(), 64), '\0');
  file.ReadAt(0, std::as_writable_bytes(std::span(start)));
  return start;
}

}  // namespace

// Nothing says how long the header is, so it is read as it is parsed.
class GgufHeader::Reader {
 public:
  Reader(const File& file, GgufHeader& header)
      : file_(file), file_bytes_(file.Size()), header_(header) {}

  int64_t offset() const { return offset_; }

  // Valid until the next call.
  const char* Take(uint64_t count) {
    if (count > static_cast<uint64_t>(file_bytes_ - offset_)) {
      header_.Refuse("it ends inside its header; download it again");
    }
    const int64_t begin = std::exchange(offset_, offset_ + static_cast<int64_t>(count));
    if (offset_ > kMostBytes)
      header_.Refuse(fmt::format("its header is over {} MiB", kMostBytes >> 20));
    std::string& bytes = header_.bytes_;
    if (const int64_t have = std::ssize(bytes); offset_ > have) {
      bytes.resize(std::min(file_bytes_, offset_ + (1 << 20)));
      file_.ReadAt(have, std::as_writable_bytes(std::span(bytes).subspan(have)));
    }
    return bytes.data() + begin;
  }

  template <typename T>
  T Read() {
    return As<T>(Take(sizeof(T)));
  }

  std::string_view String() {
    const auto size = Read<uint64_t>();
    return {Take(size), size};
  }

  int64_t Count(int64_t most, std::string_view what) {
    const auto count = Read<uint64_t>();
    if (count > static_cast<uint64_t>(most)) {
      header_.Refuse(fmt::format("it claims {} {}, and the limit is {}", count, what, most));
    }
    return static_cast<int64_t>(count);
  }

 private:
  const File& file_;
  int64_t file_bytes_;
  GgufHeader& header_;
  int64_t offset_ = 0;
};

bool StartsAsGguf(const File& file) { return StartOf(file).starts_with(kMagic); }

GgufHeader::GgufHeader(const File& file) : name_(file.path().string()) {
  RejectLfsPointer(StartOf(file), name_);
  if (!StartsAsGguf(file)) Refuse("it is not a GGUF file");
  Reader reader(file, *this);
  reader.Take(kMagic.size());
  if (const auto version = reader.Read<uint32_t>(); version != 2 && version != 3) {
    Refuse(version == 2 << 24 || version == 3 << 24
               ? "it is big-endian, and only little-endian GGUF is supported"
               : fmt::format("it is GGUF version {}, and only 2 and 3 are supported", version));
  }
  const int64_t tensors = reader.Count(kMostEntries, "tensors");
  const int64_t keys = reader.Count(kMostEntries, "keys");
  for (int64_t i = 0; i < keys; ++i) ReadValue(reader);
  for (int64_t i = 0; i < tensors; ++i) ReadTensor(reader, file);
  PlaceTensors(reader.offset(), file.Size());
}

void GgufHeader::ReadValue(Reader& reader) {
  const std::string key(reader.String());
  Value value = {reader.Read<uint32_t>(), 1};
  if (value.type == kList) {
    value.type = reader.Read<uint32_t>();
    value.count = reader.Count(kMostItems, "items in " + Printable(key));
  }
  value.offset = reader.offset();
  if (value.type == kString) {
    for (int64_t i = 0; i < value.count; ++i) reader.String();
  } else if (value.type < kNumberTypes.size() && kNumberTypes[value.type].bytes > 0) {
    reader.Take(value.count * kNumberTypes[value.type].bytes);
  } else {
    Refuse(fmt::format("{} has values of the unsupported type {}", Printable(key), value.type));
  }
  if (!values_.emplace(key, value).second) Refuse(fmt::format("it has {} twice", Printable(key)));
}

void GgufHeader::ReadTensor(Reader& reader, const File& file) {
  const std::string name = Printable(reader.String());
  const auto rank = reader.Read<uint32_t>();
  if (rank < 1 || rank > 4) Refuse(fmt::format("the tensor {} has {} dimensions", name, rank));
  std::vector<int64_t> shape(rank);
  int64_t elements = 1;
  for (auto size = shape.rbegin(); size != shape.rend(); ++size) {
    *size = reader.Read<int64_t>();
    if (*size < 1 || *size > kMostElements / elements) {
      Refuse(fmt::format("the tensor {} has a dimension of {}", name, *size));
    }
    elements *= *size;
  }
  const auto number = reader.Read<uint32_t>();
  const std::string_view type_name = number < kTensorTypes.size() ? kTensorTypes[number] : "";
  const auto* traits = std::ranges::find(kTypeTraits, type_name, &TypeTraits::name);
  if (traits == kTypeTraits.end()) {
    std::string supported;
    for (const TypeTraits& other : kTypeTraits) supported += fmt::format(" {}", other.name);
    Refuse(fmt::format(
        "the tensor {} has the type {}\n  the supported types are{}; a Q4_K_M or Q8_0 file has "
        "only those",
        name, type_name.empty() ? fmt::format("number {}", number) : type_name, supported));
  }
  if (shape.back() % traits->block_elements != 0) {
    Refuse(fmt::format("the tensor {} has rows of {}, which are not whole blocks of {}", name,
                       shape.back(), type_name));
  }
  const auto type = static_cast<DType>(traits - kTypeTraits.begin());
  const TensorInfo tensor = {type, shape, file.path(), reader.Read<int64_t>(),
                             BytesOf(type, elements)};
  if (!tensors_.emplace(name, tensor).second) Refuse(fmt::format("it has {} twice", name));
}

void GgufHeader::PlaceTensors(int64_t header_bytes, int64_t file_bytes) {
  const double stated = Number("general.alignment").value_or(32);
  const int64_t alignment = stated >= 1 && stated <= 1 << 30 ? static_cast<int64_t>(stated) : 0;
  if (!std::has_single_bit(static_cast<uint64_t>(alignment))) {
    Refuse(fmt::format("general.alignment is {}, and must be a power of two", stated));
  }
  const int64_t start = (header_bytes + alignment - 1) / alignment * alignment;
  std::map<int64_t, int64_t> ends;
  for (auto& [name, tensor] : tensors_) {
    if (tensor.offset < 0 || tensor.offset > file_bytes - start - tensor.bytes) {
      Refuse(fmt::format("it ends before the tensor {} does; download it again", name));
    }
    tensor.offset += start;
    const auto after = ends.lower_bound(tensor.offset);
    if ((after != ends.end() && after->first < tensor.offset + tensor.bytes) ||
        (after != ends.begin() && std::prev(after)->second > tensor.offset)) {
      Refuse(fmt::format("the tensor {} overlaps another", name));
    }
    ends[tensor.offset] = tensor.offset + tensor.bytes;
  }
}

std::vector<double> GgufHeader::Numbers(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return {};
  const auto [type, count, offset] = found->second;
  if (type == kString) Refuse(fmt::format("{} is text, and must be a number", key));
  std::vector<double> numbers(count);
  for (int64_t i = 0; i < count; ++i) {
    numbers[i] = kNumberTypes[type].read(&bytes_[offset + i * kNumberTypes[type].bytes]);
  }
  return numbers;
}

std::vector<std::string_view> GgufHeader::Strings(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return {};
  if (found->second.type != kString) Refuse(fmt::format("{} is a number, and must be text", key));
  std::vector<std::string_view> strings(found->second.count);
  const char* at = bytes_.data() + found->second.offset;
  for (std::string_view& text : strings) {
    text = {at + sizeof(uint64_t), As<uint64_t>(at)};
    at = text.data() + text.size();
  }
  return strings;
}

std::optional<double> GgufHeader::Number(std::string_view key) const {
  const std::vector<double> all = Numbers(key);
  if (all.size() > 1) Refuse(fmt::format("{} is a list, and must be one number", key));
  return all.empty() ? std::nullopt : std::optional(all.front());
}

std::optional<std::string_view> GgufHeader::String(std::string_view key) const {
  const std::vector<std::string_view> all = Strings(key);
  if (all.size() > 1) Refuse(fmt::format("{} is a list, and must be one text", key));
  return all.empty() ? std::nullopt : std::optional(all.front());
}

void GgufHeader::Refuse(std::string_view reason) const {
  throw Error(ErrorCode::kBadInput, fmt::format("{}: {}", name_, reason));
}

}  // namespace longhaul
