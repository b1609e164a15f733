// Accepts connections, and gives each a thread.
//
// They spend their time asleep, and there are few enough. In return a request is plain sequential
// code, and one that parses and tokenises a book holds up no other.
#pragma once

#include <pthread.h>

#include <atomic>
#include <functional>
#include <list>
#include <string>

#include "engine/server/connection.h"
#include "engine/server/log.h"

namespace longhaul::server {

class Listener {
 public:
  // Gets a connection, and whether it is one more than server.connections allows.
  using Handler = std::function<void(Connection& connection, bool surplus)>;

  // Takes the port, but refuses connections until Listen. Throws Error.
  Listener(const ServerSettings& settings, const Log& log);

  void Listen();
  // Serves until `stops` says so. Then it gives the requests under way server.drain_s to finish.
  void Run(const Handler& handler, const std::function<bool()>& stops);

  // As in "http://127.0.0.1:8080".
  const std::string& url() const { return url_; }
  bool is_loopback() const { return is_loopback_; }

 private:
  struct Worker {
    std::function<void()> work;
    Descriptor socket;
    std::atomic<bool> done = false;
    pthread_t thread = {};
  };

  void Accept(const Handler& handler);
  void JoinFinished();

  const ServerSettings& settings_;
  const Log& log_;
  Descriptor socket_;
  std::string url_;
  bool is_loopback_ = false;
  Shutdown shutdown_;
  std::list<Worker> workers_;
};

}  // namespace longhaul::server
