// A matrix of 8-bit floats (E4M3) in a safetensors file, with the tensor that scales it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "io/file.h"
#include "io/model_files.h"

namespace longhaul {

class Fp8Matrix {
 public:
  // `codes` has a byte an element. There may be one scale, one a row, or one for each tile whose
  // sides are powers of two. Throws kBadInput if the shapes fit none of those.
  Fp8Matrix(const std::string& name, TensorInfo codes, TensorInfo scales);

  const TensorInfo& scales() const { return scales_; }

  // Part of the matrix, as if it were stored in bf16. It may run on many threads at once.
  void Read(const File& codes, const File& scales, int64_t offset_bytes,
            std::span<std::byte> bytes) const;

 private:
  TensorInfo codes_;
  TensorInfo scales_;
  int64_t tile_rows_ = 0;
  int64_t tile_columns_ = 0;
  int64_t tiles_across_ = 1;
};

}  // namespace longhaul
