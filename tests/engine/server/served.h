// A server on a free loopback port, and a client that shows exactly what it sends.
#pragma once

#include <atomic>
#include <future>
#include <mutex>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "engine/server/descriptor.h"
#include "tests/engine/rig.h"

namespace longhaul::testing {

using nlohmann::json;

struct Response {
  json Json() const { return json::parse(body); }
  std::string Message() const { return Json().at("error").at("message"); }
  // Of a stream, which has to end with [DONE], and have nothing but events and blank lines.
  std::vector<json> Events() const;

  int status = 0;  // 0 if the connection ended first.
  std::string head;
  std::string body;
};

class Client {
 public:
  explicit Client(int port);

  void Send(std::string_view bytes) const;
  void Post(const std::string& path, const std::string& body,
            const std::string& headers = {}) const;

  // Each waits.
  Response ReadHead();
  // The next piece of a stream, or nothing at its end.
  std::string ReadChunk();
  // All that follows the head which `response` has.
  Response ReadBody(Response response);
  Response Read() { return ReadBody(ReadHead()); }
  bool IsClosed() { return buffer_.empty() && !Fill(); }

 private:
  bool Fill();
  std::string Take(size_t bytes);
  std::string TakeThrough(std::string_view end);

  server::Descriptor socket_;
  std::string buffer_;
};

class Served : public Rig {
 protected:
  Served();
  ~Served() override { Stop(); }

  // The first of these starts it, with the settings as they stand.
  Client Connect();
  Response Get(const std::string& path, const std::string& headers = {});
  Response Post(const std::string& path, const json& body, const std::string& headers = {});
  // A stream that has begun, and would go on for far longer than any test.
  Client Endless();

  double Metric(const std::string& name);
  void AwaitMetric(const std::string& name, double value);

  std::string Log();

  int port() const { return port_; }
  void BeginStop() { stops_ = true; }
  void Stop();
  // For a server that ends by itself.
  std::future<void> TakeEnd() { return std::move(server_); }

  std::string api_key;

 private:
  std::mutex mutex_;
  std::string log_;
  std::atomic<bool> stops_ = false;
  std::future<void> server_;
  int port_ = 0;
};

}  // namespace longhaul::testing
