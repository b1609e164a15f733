#pragma once

#include <cstdint>
#include <ctime>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "cache/disk_store.h"
#include "engine/common/reporter.h"
#include "io/model_files.h"
#include "kernels/backend.h"
#include "kernels/cuda/gpu.h"
#include "kernels/device.h"
#include "longhaul/config.h"

namespace longhaul {

// The machine. What is left empty is the real one, as the settings choose it. Tests and benchmarks
// fill parts in, and a device or a back end that they give alone is paired with the CPU's.
struct Platform {
  std::shared_ptr<Device> device;
  std::shared_ptr<Backend> backend;
  DiskStore::Opener open_file;
  std::optional<int64_t> available_memory_bytes;
  std::optional<int64_t> free_disk_bytes;
  std::function<std::time_t()> now = [] { return std::time(nullptr); };
  std::shared_ptr<ModelFiles> files;  // In place of model.path.
  std::optional<DType> stored_type;   // For a plan, in place of the one that config.json declares.
  int64_t request_bytes = 0;  // Of main memory, which the plan sets aside for a server's clients.
  // Of several GPUs, `device` is the last, and these are the others.
  std::vector<Gpu> earlier_gpus;
  std::vector<int64_t> cuts;  // If given, the layer at which each but the first begins.
};

int ThreadsFor(const ModelSettings& settings);
IoMethod IoMethodFor(const CacheSettings& settings);
std::filesystem::path CacheDirFor(const CacheSettings& settings);

// Fills in the device, the back end and the opener. They keep `reporter` for their notices.
Platform CompletePlatform(Platform platform, const Config& config, Reporter& reporter);

}  // namespace longhaul
