#pragma once

#include <chrono>
#include <cstdint>

namespace longhaul {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  double Rate(int64_t count) const {
    return count > 0 ? static_cast<double>(count) / seconds() : 0;
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

}  // namespace longhaul
