#include "engine/common/platform.h"

#include <fmt/core.h>

#include <string>
#include <utility>

#include "engine/common/gpu_ordinals.h"
#include "io/system.h"
#include "kernels/cpu/cpu_backend.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

// Empty if the CPU is to be used.
std::vector<Gpu> ChooseGpus(const ModelSettings& settings, Reporter& reporter) {
  if (settings.device == "cpu") return {};
  try {
    return OpenGpus(GpuOrdinalsOf(settings.device).value(), reporter.NoticeCallback());
  } catch (const Error& error) {
    if (settings.device != "auto") {
      throw Error(error.code(),
                  fmt::format("model.device is \"{}\", but {}", settings.device, error.what()));
    }
    if (ExpectsGpu()) reporter.Notice(fmt::format("using the CPU: {}", error.what()));
    return {};
  }
}

}  // namespace

int ThreadsFor(const ModelSettings& settings) {
  return settings.threads > 0 ? static_cast<int>(settings.threads) : UsableCores();
}

IoMethod IoMethodFor(const CacheSettings& settings) {
  return settings.io == "uring"     ? IoMethod::kUring
         : settings.io == "threads" ? IoMethod::kThreads
                                    : IoMethod::kAuto;
}

std::filesystem::path CacheDirFor(const CacheSettings& settings) {
  return settings.dir.empty() ? UserCacheDir() / "longhaul" : ExpandUser(settings.dir);
}

Platform CompletePlatform(Platform platform, const Config& config, Reporter& reporter) {
  if (!platform.device && !platform.backend) {
    if (const std::vector<Gpu> gpus = ChooseGpus(config.model, reporter); !gpus.empty()) {
      platform.device = gpus.back().device;
      platform.backend = gpus.back().backend;
      platform.earlier_gpus.assign(gpus.begin(), gpus.end() - 1);
    }
  }
  if (!platform.device) platform.device = std::make_shared<HostDevice>();
  if (!platform.backend) {
    platform.backend = MakeCpuBackend(cpu::PickKernels(config.model.isa), ThreadsFor(config.model));
  }
  if (platform.device->link() == nullptr) {
    if (config.cache.device != Capacity{}) {
      reporter.Notice("cache.device has no effect on the CPU, whose block cache is cache.host");
    }
  } else if (config.model.isa != "auto" || config.model.threads != 0) {
    reporter.Notice("model.isa and model.threads have no effect on a GPU; --device cpu uses them");
  }
  if (!platform.open_file) {
    platform.open_file = [method = IoMethodFor(config.cache),
                          notice = reporter.NoticeCallback()](const std::filesystem::path& path) {
      return OpenAsyncFile(path, method, notice);
    };
  }
  return platform;
}

}  // namespace longhaul
