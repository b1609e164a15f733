#pragma once

#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <variant>
#include <vector>

#include "io/dtype.h"

namespace longhaul::testing {

struct GgufFile {
  using Value = std::variant<double, std::string, std::vector<double>, std::vector<std::string>>;

  struct Tensor {
    DType type = DType::kF32;
    std::vector<int64_t> shape;  // Row-major.
    std::string bytes;
    int64_t type_number = -1;  // In place of the type's own.
  };

  std::string Bytes() const;

  std::map<std::string, Value> values;
  std::map<std::string, Tensor> tensors;
};

// Blocks of a quantised type with random codes and factors, whose weights have about this size.
std::string RandomBlocks(DType type, int64_t elements, float size, std::mt19937& random);

// Of one block. MXFP4's scale is rounded down to a power of two, and only some types have a
// minimum.
void SetScale(DType type, float scale, float minimum, std::byte* block);

}  // namespace longhaul::testing
