#include "engine/server/server.h"

#include <optional>

#include "engine/server/admission.h"
#include "engine/server/listener.h"
#include "engine/server/routes.h"
#include "longhaul/service.h"

namespace longhaul::server {

void Serve(const Config& config, const Monitor& monitor, const ServeOptions& options) {
  config.Validate();
  const Log log(config.server.log_level, options.on_log);
  Monitor shared = monitor;
  shared.on_notice = [&](std::string_view text) { log.Write(Log::Level::kWarning, text); };

  // First, so that a port that is taken shows before a long download.
  Listener listener(config.server, log);
  if (!listener.is_loopback() && options.api_key.empty()) {
    shared.on_notice(
        "whoever can reach this machine can use the model and ask about its named contexts; set "
        "LONGHAUL_API_KEY to require a key");
  }
  std::optional<Service> service;
  try {
    service.emplace(config, shared, Room::Bytes(config.server));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kDoesNotFit) throw;
    throw Error(error.code(),
                std::string(error.what()) +
                    "\n  requests take less with a lower server.body_mib or server.connections");
  }
  Routes routes(config, *service, options.api_key, listener.is_loopback(), log);
  listener.Listen();
  if (options.on_ready) options.on_ready(listener.url());
  listener.Run([&](Connection& connection, bool surplus) { routes.Serve(connection, surplus); },
               [&] { return service->fault() || (monitor.cancelled && monitor.cancelled()); });
  if (const std::optional<Error> fault = service->fault()) throw Error(*fault);
}

}  // namespace longhaul::server
