#include "tests/engine/server/served.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <array>
#include <sstream>
#include <thread>

#include "engine/server/server.h"

namespace longhaul::testing {

std::vector<json> Response::Events() const {
  EXPECT_TRUE(body.ends_with("\n\ndata: [DONE]\n\n") || body == "data: [DONE]\n\n") << body;
  std::vector<json> events;
  std::istringstream lines(body);
  for (std::string line; std::getline(lines, line);) {
    if (line.empty() || line == "data: [DONE]") continue;
    EXPECT_TRUE(line.starts_with("data: ")) << line;
    events.push_back(json::parse(line.substr(6)));
  }
  return events;
}

Client::Client(int port) : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  if (connect(socket_.fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw std::system_error(errno, std::generic_category(), "connect");
  }
}

void Client::Send(std::string_view bytes) const {
  send(socket_.fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

void Client::Post(const std::string& path, const std::string& body,
                  const std::string& headers) const {
  Send(fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\n{}\r\n{}", path, body.size(), headers,
                   body));
}

Response Client::ReadHead() {
  Response response = {.head = TakeThrough("\r\n\r\n")};
  if (!response.head.empty()) response.status = std::stoi(response.head.substr(9));
  return response;
}

std::string Client::ReadChunk() {
  std::string chunk = Take(std::stoul(TakeThrough("\r\n"), nullptr, 16));
  Take(2);
  return chunk;
}

Response Client::ReadBody(Response response) {
  if (const size_t at = response.head.find("Content-Length: "); at != std::string::npos) {
    response.body = Take(std::stoul(response.head.substr(at + 16)));
  } else if (response.head.find("chunked") != std::string::npos) {
    for (std::string chunk; !(chunk = ReadChunk()).empty();) response.body += chunk;
  } else {
    response.body = Take(std::string::npos);
  }
  return response;
}

bool Client::Fill() {
  std::array<char, 16384> bytes = {};
  const ssize_t count = recv(socket_.fd(), bytes.data(), bytes.size(), 0);
  if (count > 0) buffer_.append(bytes.data(), count);
  return count > 0;
}

std::string Client::Take(size_t bytes) {
  while (buffer_.size() < bytes && Fill()) {
  }
  std::string taken = buffer_.substr(0, bytes);
  buffer_.erase(0, bytes);
  return taken;
}

std::string Client::TakeThrough(std::string_view end) {
  while (buffer_.find(end) == std::string::npos) {
    if (!Fill()) return {};
  }
  return Take(buffer_.find(end) + end.size());
}

Served::Served() {
  config.model.threads = 1;
  config.server.port = 0;
  config.server.timeout_s = 600;
}

Client Served::Connect() {
  if (server_.valid()) return Client(port_);
  monitor.cancelled = [this] { return stops_.load(); };
  auto ready = std::make_shared<std::promise<std::string>>();
  server_ = std::async(std::launch::async, [this, ready] {
    bool started = false;
    const auto on_ready = [&](const std::string& url) {
      started = true;
      ready->set_value(url);
    };
    const auto on_log = [this](std::string_view line) {
      const std::lock_guard lock(mutex_);
      log_.append(line).append("\n");
    };
    try {
      server::Serve(config, monitor, {api_key, on_ready, on_log});
    } catch (...) {
      if (started) throw;
      ready->set_exception(std::current_exception());
    }
  });
  const std::string url = ready->get_future().get();
  EXPECT_TRUE(url.starts_with("http://127.0.0.1:"));
  port_ = std::stoi(url.substr(url.rfind(':') + 1));
  return Client(port_);
}

Response Served::Get(const std::string& path, const std::string& headers) {
  Client client = Connect();
  client.Send(fmt::format("GET {} HTTP/1.1\r\n{}\r\n", path, headers));
  return client.Read();
}

Response Served::Post(const std::string& path, const json& body, const std::string& headers) {
  Client client = Connect();
  client.Post(path, body.dump(), headers);
  return client.Read();
}

Client Served::Endless() {
  Client client = Connect();
  client.Post("/v1/completions", R"({"prompt": "a", "max_tokens": 500000, "stream": true})");
  EXPECT_EQ(client.ReadHead().status, 200);
  return client;
}

double Served::Metric(const std::string& name) {
  const std::string text = Get("/metrics").body;
  const std::string start = "\nlonghaul_" + name + " ";
  const size_t at = text.find(start);
  return at == std::string::npos ? -1 : std::stod(text.substr(at + start.size()));
}

void Served::AwaitMetric(const std::string& name, double value) {
  while (Metric(name) != value) std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

std::string Served::Log() {
  const std::lock_guard lock(mutex_);
  return log_;
}

void Served::Stop() {
  BeginStop();
  if (server_.valid()) server_.get();
  stops_ = false;
}

}  // namespace longhaul::testing
