#pragma once

#include <spdlog/fwd.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace longhaul::server {

// Lines with a time and a level. Any thread may use it. Nothing that a client sent belongs in one.
class Log {
 public:
  enum class Level { kDebug, kInfo, kWarning, kError };

  // `level` is as for server.log_level. `write` gets one line at a time, without its end.
  Log(const std::string& level, std::function<void(std::string_view line)> write);

  void Write(Level level, std::string_view text) const;

 private:
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace longhaul::server
