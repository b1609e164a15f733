#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "engine/server/connection.h"
#include "longhaul/service.h"

namespace longhaul::server {

// Answers the requests of every connection, within the server's limits. Any thread may use it.
class Routes {
 public:
  // `api_key` may be empty. `on_fault` hears of each request that fails through no fault of its
  // own.
  Routes(const Config& config, Service& service, std::string api_key, bool on_loopback,
         std::function<void(std::string_view)> on_fault);
  ~Routes();

  // Until the connection has no more requests. Throws Gone.
  void Serve(Connection& connection, bool surplus);

 private:
  struct Shared;
  class Exchange;

  std::unique_ptr<Shared> shared_;
};

}  // namespace longhaul::server
