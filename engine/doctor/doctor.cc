#include "engine/doctor/doctor.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "engine/common/gpu_ordinals.h"
#include "engine/doctor/self_check.h"
#include "io/disk_speed.h"
#include "io/file.h"
#include "io/system.h"
#include "io/units.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/gpu.h"
#include "kernels/reference/reference_backend.h"

namespace longhaul {
namespace {

// Rounding inputs to bf16 costs about 0.005. A wrong kernel costs about 1.
constexpr double kMostError = 0.02;

// The root of the mean squared difference, as a share of the spread of `expected`. NaN if any is.
double RelativeError(const std::vector<float>& actual, const std::vector<float>& expected) {
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    errors += std::pow(actual[i] - expected[i], 2);
    squares += std::pow(expected[i], 2);
  }
  return std::sqrt(errors / squares);
}

std::string ProcessorName() {
  const std::string info = ReadFile("/proc/cpuinfo");
  const size_t colon = info.find(": ", info.find("model name"));
  if (colon == std::string::npos) return "a processor";
  return info.substr(colon + 2, info.find('\n', colon) - colon - 2);
}

class Doctor {
 public:
  Doctor(const Config& config, const Monitor& monitor,
         const std::function<void(const Finding&)>& report)
      : config_(config), monitor_(monitor), reporter_(monitor), report_(report) {}

  void Run() {
    Examine("cpu", [&] {
      cpu_.backend = MakeCpuBackend(cpu::PickKernels(config_.model.isa), ThreadsFor(config_.model));
      return fmt::format("{}; {} kernels on {} of {} cores; {} of memory available",
                         ProcessorName(), cpu_.backend->name(), ThreadsFor(config_.model),
                         UsableCores(), FormatBytes(AvailableMemoryBytes()));
    });
    for (const int ordinal : GpuOrdinalsOf(config_.model.device).value_or(std::vector<int>()))
      Examine("gpu", [&] { return DescribeGpu(ordinal); });
    ExamineDisk();
    if (cpu_.backend) CheckBackend("cpu check", cpu_);
    for (const Gpu& gpu : gpus_) CheckBackend("gpu check", {gpu.device, gpu.backend});
  }

 private:
  template <typename Describe>
  bool Examine(const char* subject, const Describe& describe) {
    reporter_.ThrowIfCancelled();
    Finding finding = {subject};
    try {
      finding.text = describe();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kCancelled) throw;
      finding = {subject, error.what(), false};
    }
    report_(finding);
    return finding.ok;
  }

  std::string DescribeGpu(int ordinal) {
    try {
      gpus_.push_back(OpenGpu(ordinal, reporter_.NoticeCallback()));
    } catch (const Error& error) {
      if (config_.model.device != "auto" || error.code() != ErrorCode::kBadInput) throw;
      return fmt::format("none: {}", error.what());
    }
    const Gpu& gpu = gpus_.back();
    return fmt::format("{} ({}); {} available", gpu.device->name(), gpu.backend->name(),
                       FormatBytes(gpu.device->link()->AvailableBytes()));
  }

  void ExamineDisk() {
    DiskSpeed speed;
    std::vector<std::string> fallbacks;
    disk_works_ = Examine("disk", [&] {
      const std::filesystem::path dir = CacheDirFor(config_.cache);
      speed = MeasureDisk(dir, IoMethodFor(config_.cache), 128 << 20, 16 << 10,
                          [&](const std::string& text) { fallbacks.push_back(text); });
      return fmt::format("{} free in {}; writes {}/s; reads blocks of 16 KiB at random at {}/s",
                         FormatBytes(FreeDiskBytes(dir)), dir.string(),
                         FormatBytes(static_cast<int64_t>(speed.write_bytes_per_s)),
                         FormatBytes(static_cast<int64_t>(speed.random_read_bytes_per_s)));
    });
    if (!disk_works_) return;
    // Each fallback's notice says what was refused, and why.
    if (fallbacks.empty()) {
      report_(
          {"i/o", speed.method == "uring" ? "io_uring with O_DIRECT" : "threads with O_DIRECT"});
    }
    for (const std::string& text : fallbacks) report_({"i/o", text});
    monitor_.on_notice = [this, fallbacks](std::string_view text) {
      if (fallbacks.empty()) reporter_.Notice(std::string(text));
    };
  }

  // Gives how far its logits are from the reference's.
  double CheckModel(const Platform& platform, SelfCheckModel model) {
    std::vector<float>& expected = expected_[model];
    if (expected.empty())
      expected =
          SelfCheckLogits(config_, {.backend = MakeReferenceBackend()}, monitor_, model, false);
    const std::vector<float> logits = SelfCheckLogits(config_, platform, monitor_, model, false);
    const double error = RelativeError(logits, expected);
    if (!(error <= kMostError)) {
      throw Error(ErrorCode::kNumeric,
                  fmt::format("logits differ from the reference's by {:.2g} of their size", error));
    }
    if (disk_works_ && SelfCheckLogits(config_, platform, monitor_, model, true) != logits) {
      throw Error(ErrorCode::kNumeric, "logits change when the KV goes through the disk");
    }
    return error;
  }

  void CheckBackend(const char* subject, const Platform& platform) {
    Examine(subject, [&] {
      double error = CheckModel(platform, SelfCheckModel::kSmall);
      if (&platform != &cpu_)
        error = std::max(error, CheckModel(platform, SelfCheckModel::kLikeLarger));
      return fmt::format("agrees with the reference to {:.1e}{}", error,
                         disk_works_ ? ", and gives the same bits through the disk" : "");
    });
  }

  const Config& config_;
  Monitor monitor_;
  Reporter reporter_;
  const std::function<void(const Finding&)>& report_;
  Platform cpu_;
  std::vector<Gpu> gpus_;
  bool disk_works_ = false;
  std::map<SelfCheckModel, std::vector<float>> expected_;
};

}  // namespace

void Diagnose(const Config& config, const Monitor& monitor,
              const std::function<void(const Finding&)>& report) {
  Doctor(config, monitor, report).Run();
}

}  // namespace longhaul
