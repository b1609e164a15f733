#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "engine/server/connection.h"
#include "engine/server/log.h"
#include "longhaul/service.h"

namespace longhaul::server {

// Answers the requests of every connection, within the server's limits. Any thread may use it.
class Routes {
 public:
  // `api_key` may be empty.
  Routes(const Config& config, Service& service, std::string api_key, bool on_loopback,
         const Log& log);
  ~Routes();

  // Until the connection has no more requests. Throws Gone.
  void Serve(Connection& connection, bool surplus);

 private:
  struct Shared;
  class Exchange;

  std::unique_ptr<Shared> shared_;
};

}  // namespace longhaul::server
