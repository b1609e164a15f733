#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "io/async_file.h"

namespace longhaul {

struct DiskSpeed {
  std::string method;  // As AsyncFile has it.
  double write_bytes_per_s = 0;
  double random_read_bytes_per_s = 0;  // Of `block_bytes` at a time, in large batches.
};

// Through a file of `file_bytes` in `dir`, which is unlinked at once. Takes about half a second
// more than writing it does.
DiskSpeed MeasureDisk(const std::filesystem::path& dir, IoMethod method, int64_t file_bytes,
                      int64_t block_bytes, const NoticeFn& notice);

}  // namespace longhaul
