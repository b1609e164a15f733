#include "tests/support/gguf_writer.h"

#include <algorithm>
#include <array>
#include <cmath>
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
  // By DType.
  constexpr std::array kNumbers = {0,  1,  30, 8,  2,  6,  12, 13, 14, 3, 7,
                                   10, 11, 20, 23, 21, 18, 22, 17, 16, 39};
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

void SetScale(DType type, float scale, float minimum, std::byte* block) {
  if (type == DType::kMxfp4) {
    block[0] = static_cast<std::byte>(std::ilogb(scale) + 128);
    return;
  }
  const bool last = type == DType::kQ6K || type == DType::kQ3K;
  const int64_t at = last ? TraitsOf(type).block_bytes / 2 - 1 : type == DType::kQ2K ? 40 : 0;
  WriteElement(DType::kF16, block, at, scale);
  if (TraitsOf(type).format.has_minimum()) WriteElement(DType::kF16, block, at + 1, minimum);
}

std::string RandomBlocks(DType type, int64_t elements, float size, std::mt19937& random) {
  const TypeTraits& traits = TraitsOf(type);
  const QuantFormat& format = traits.format;
  // The span of the levels, and the usual size of a factor.
  const float levels =
      format.has_codebook
          ? 2.0F * format.codebook.unit *
                static_cast<float>(std::ranges::max(format.codebook.codes) - Codebook::kZero)
          : static_cast<float>(1 << format.bits);
  const float factor = type == DType::kMxfp4                 ? 1 / format.codebook.unit
                       : format.block_groups() == 1          ? 1
                       : type == DType::kQ6K                 ? 74
                       : format.scaling == Scaling::kMinimum ? 48
                                                             : 18;
  const float sign = format.scaling == Scaling::kOffset ? -1 : 1;
  std::uniform_real_distribution<float> spread(2, 4);
  std::string bytes(BytesOf(type, elements), '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  for (size_t at = 0; at < bytes.size(); at += traits.block_bytes) {
    const float scale = size * spread(random) / levels / factor;
    SetScale(type, scale, sign * scale * levels / 2, reinterpret_cast<std::byte*>(&bytes[at]));
  }
  return bytes;
}

}  // namespace longhaul::testing
