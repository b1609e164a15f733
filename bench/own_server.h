#pragma once

#include <atomic>
#include <future>
#include <string>

#include "longhaul/config.h"
#include "longhaul/monitor.h"

namespace longhaul::bench {

// The server, in this process and on a free loopback port.
class OwnServer {
 public:
  OwnServer(Config config, Monitor monitor);
  ~OwnServer() { stops_ = true; }

  int port() const { return port_; }
  // Waits for the whole reply, and throws unless its status is 200.
  void Post(const std::string& path, const std::string& body) const;

 private:
  int port_;
  std::atomic<bool> ready_ = false;
  std::atomic<bool> stops_ = false;
  std::future<void> done_;
};

}  // namespace longhaul::bench
