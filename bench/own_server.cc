#include "bench/own_server.h"

#include <chrono>

#include "bench/loopback.h"
#include "engine/server/server.h"
#include "longhaul/error.h"

namespace longhaul::bench {

OwnServer::OwnServer(Config config, Monitor monitor) : port_(FreePort()) {
  config.server.host = "127.0.0.1";
  config.server.port = port_;
  config.server.log_level = "warning";
  monitor.cancelled = [this] { return stops_.load(); };
  done_ = std::async(std::launch::async, [this, config, monitor] {
    server::Serve(
        config, monitor,
        {.on_ready = [&](const std::string&) { ready_ = true; }, .on_log = monitor.on_notice});
  });
  while (!ready_) {
    if (done_.wait_for(std::chrono::milliseconds(10)) == std::future_status::ready) done_.get();
  }
}

void OwnServer::Post(const std::string& path, const std::string& body) const {
  const std::string reply = Exchange(port_, "POST " + path, body);
  if (!reply.starts_with("HTTP/1.1 200")) throw Error(ErrorCode::kIo, "a request failed: " + reply);
}

}  // namespace longhaul::bench
