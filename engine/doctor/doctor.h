// `longhaul doctor`: whether this machine works, and how well.
#pragma once

#include <functional>
#include <string>

#include "longhaul/config.h"
#include "longhaul/monitor.h"

namespace longhaul {

struct Finding {
  std::string subject;
  std::string text;
  bool ok = true;  // A fallback is still ok. Only what would fail a run, or spoil it, isn't.
};

// Reports each finding as it is made. Throws only kCancelled.
void Diagnose(const Config& config, const Monitor& monitor,
              const std::function<void(const Finding&)>& report);

}  // namespace longhaul
