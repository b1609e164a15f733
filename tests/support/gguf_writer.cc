#include "tests/support/gguf_writer.h"

#include <array>
#include <type_traits>

namespace longhaul::testing {
namespace {

template <typename T>
void Put(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void Put(std::string& out, const std::string& text) {
  Put<uint64_t>(out, text.size());
  out += text;
}

template <typename T>
void PutValue(std::string& out, const T& value) {
  Put<uint32_t>(out, std::is_same_v<T, double> ? 12 : 8);
  Put(out, value);
}

template <typename T>
void PutValue(std::string& out, const std::vector<T>& list) {
  Put<uint32_t>(out, 9);
  Put<uint32_t>(out, std::is_same_v<T, double> ? 12 : 8);
  Put<uint64_t>(out, list.size());
  for (const T& item : list) Put(out, item);
}

void Align(std::string& out) { out.resize((out.size() + 31) / 32 * 32); }

}  // namespace

std::string GgufFile::Bytes() const {
  constexpr std::array kNumbers = {0, 1, 30, 8, 2, 6, 12, 13, 14};  // By DType.
  std::string out = "GGUF";
  Put<uint32_t>(out, 3);
  Put<uint64_t>(out, tensors.size());
  Put<uint64_t>(out, values.size());
  for (const auto& [key, value] : values) {
    Put(out, key);
    std::visit([&](const auto& held) { PutValue(out, held); }, value);
  }
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    Align(data);
    Put(out, name);
    Put<uint32_t>(out, tensor.shape.size());
    for (auto size = tensor.shape.rbegin(); size != tensor.shape.rend(); ++size) Put(out, *size);
    Put<uint32_t>(out, tensor.type_number >= 0 ? tensor.type_number
                                               : kNumbers[static_cast<size_t>(tensor.type)]);
    Put<uint64_t>(out, data.size());
    data += tensor.bytes;
  }
  Align(out);
  return out + data;
}

std::string RandomBlocks(DType type, int64_t elements, float size, std::mt19937& random) {
  const TypeTraits& traits = TraitsOf(type);
  const Scaling scaling = traits.format.scaling;
  const auto levels = static_cast<float>(1 << traits.format.bits);
  const float factor = scaling == Scaling::kPlain ? 1 : scaling == Scaling::kHalves ? 74 : 48;
  std::uniform_real_distribution<float> spread(2, 4);
  std::string bytes(BytesOf(type, elements), '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  for (size_t at = 0; at < bytes.size(); at += traits.block_bytes) {
    auto* block = reinterpret_cast<std::byte*>(&bytes[at]);
    const float scale = size * spread(random) / levels / factor;
    WriteElement(DType::kF16, block, scaling == Scaling::kHalves ? 104 : 0, scale);
    if (scaling == Scaling::kMinimum) WriteElement(DType::kF16, block, 1, scale * levels / 2);
  }
  return bytes;
}

}  // namespace longhaul::testing
