#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "longhaul/monitor.h"

namespace longhaul {

// The engine's side of a Monitor: it copes with absent callbacks and gives each notice once.
class Reporter {
 public:
  explicit Reporter(Monitor monitor) : monitor_(std::move(monitor)) {}

  // From any thread.
  void Notice(const std::string& text);

  // Notice, as the lower layers take it. It must not outlive this object.
  std::function<void(const std::string&)> NoticeCallback();

  void Report(const Progress& progress) const;

  void ThrowIfCancelled() const;

 private:
  Monitor monitor_;
  std::mutex mutex_;
  std::set<std::string> said_;
};

}  // namespace longhaul
