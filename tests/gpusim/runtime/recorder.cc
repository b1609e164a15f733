#include "tests/gpusim/runtime/recorder.h"

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "tests/gpusim/runtime/device.h"

namespace gpusim {
namespace {

// A fault sticks, and the program's next call reports it.
void RunQueuedWork() {
  Call([](Device& device) {
    for (int each = 0; each < device.control.devices; ++each) device.WaitForDevice(each);
  });
}

}  // namespace

Recorder& Recorder::Get() {
  static Recorder& recorder = *new Recorder;
  return recorder;
}

void Recorder::Start() {
  RunQueuedWork();
  const std::lock_guard lock(mutex_);
  profile_.emplace();
}

Profile Recorder::Stop() {
  RunQueuedWork();
  const std::lock_guard lock(mutex_);
  return std::exchange(profile_, std::nullopt).value_or(Profile{});
}

bool Recorder::WriteTableAtExit(const char* path) {
  const std::lock_guard lock(mutex_);
  table_file_.open(path);
  return table_file_.is_open() && std::atexit([] { Get().WriteTable(); }) == 0;
}

bool Recorder::is_on() const {
  const std::lock_guard lock(mutex_);
  return profile_ || table_file_.is_open();
}

void Recorder::Add(KernelCounts kernel) {
  const std::lock_guard lock(mutex_);
  if (table_file_.is_open()) table_.Add(kernel);
  if (profile_) profile_->kernels.push_back(std::move(kernel));
}

void Recorder::WriteTable() {
  const std::lock_guard lock(mutex_);
  table_.Write(table_file_);
  table_file_.close();
  if (table_file_.fail()) std::fputs("gpusim: writing to GPUSIM_PROFILE's file failed\n", stderr);
}

extern "C" Profiler* GpusimProfiler() { return &Recorder::Get(); }

}  // namespace gpusim
