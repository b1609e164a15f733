// The HTTP server. docs/server.md describes its routes and limits.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "longhaul/config.h"
#include "longhaul/monitor.h"

namespace longhaul::server {

struct ServeOptions {
  std::string api_key;  // Empty for none.
  // Called once requests can be made, as in "http://127.0.0.1:8080".
  std::function<void(const std::string& url)> on_ready;
  // Gets the lines of the log, notices too, from any thread and one at a time.
  std::function<void(std::string_view line)> on_log;
};

// Loads the model, and serves it until `monitor.cancelled`. Then it lets the requests under way
// finish. Throws Error if it can't start, or once the device has failed for good.
void Serve(const Config& config, const Monitor& monitor, const ServeOptions& options);

}  // namespace longhaul::server
