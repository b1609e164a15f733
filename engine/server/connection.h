// HTTP/1.1 over one socket, for the thread that serves it. Every wait has a deadline.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/server/descriptor.h"
#include "longhaul/config.h"

namespace longhaul::server {

struct RequestHead {
  std::string method;
  std::string path;  // Without its query.
  std::string host;
  std::string authorization;
  std::string api_key;  // Of x-api-key, as Anthropic's clients send it.
  std::string origin;
  std::string wanted_headers;  // Of a browser's preflight.
};

// How a server's connections learn that it is stopping.
struct Shutdown {
  std::atomic<bool> draining = false;  // No more requests are taken.
  Bell drain;
  Bell abort;  // Those under way end now.
};

// Any call may throw Gone.
class Connection {
 public:
  // The socket doesn't block.
  Connection(Descriptor socket, const ServerSettings& settings, const Shutdown& shutdown);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // Starts a request. Nothing if there will be no more. Both throw Failure.
  std::optional<RequestHead> ReadHead();
  // `on_growth` gets its size so far, and may throw.
  std::string ReadBody(const std::function<void(int64_t bytes)>& on_growth);

  // For this request's reply.
  void AddHeader(std::string name, std::string value);
  void BeginReply(int status, std::string_view type, size_t body_bytes);
  // In place of that, a reply of status 200 whose size isn't known.
  void BeginStream(std::string_view type);
  void Write(std::string_view piece);
  void EndReply();
  bool streaming() const;

  // False if the time passed and the bell didn't ring. Throws Failure when the server aborts.
  bool Wait(std::chrono::milliseconds time);
  const Bell& bell() const;

  // It will have no request after the next.
  void EndAfterReply();
  // Ends it so that the last reply gets through, even if the client is still sending.
  void Close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace longhaul::server
