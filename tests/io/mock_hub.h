#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "io/file.h"

namespace longhaul::testing {

struct MockRequest {
  std::string method;
  std::string target;
  std::map<std::string, std::string> headers;
};

struct MockReply {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  size_t sent_bytes = std::string::npos;  // Of the body, before the connection ends or stalls.
  bool stall = false;                     // Sends no more, and waits for the client to leave.
  bool silent = false;                    // Stalls before the status line.
};

// An HTTP server on a free loopback port. It serves one connection at a time, one request each.
class MockServer {
 public:
  using Handler = std::function<MockReply(const MockRequest&)>;

  explicit MockServer(Handler handler);
  ~MockServer();

  const std::string& url() const { return url_; }
  // The requests since the last call.
  std::vector<MockRequest> TakeRequests();

 private:
  void Serve(const File& connection);

  Handler handler_;
  File listener_;
  std::string url_;
  std::mutex mutex_;
  std::vector<MockRequest> requests_;
  std::thread thread_;
};

// Serves the model "acme/tiny" as the hub does. A file whose ETag is a SHA-256 is in LFS, and is
// redirected to a second server. Change the members only while no request is under way.
class MockHub {
 public:
  struct Blob {
    std::string etag;
    std::string bytes;
  };

  std::string commit = std::string(40, 'a');
  std::map<std::string, Blob> files;
  bool is_mirror = false;  // No redirects, and no headers on a 404.
  // Sees each reply of either server before it is sent.
  std::function<void(const MockRequest&, MockReply&)> tamper;

  MockServer storage{[this](const MockRequest& r) { return Tampered(r, Content(r)); }};
  MockServer hub{[this](const MockRequest& r) { return Tampered(r, Resolve(r)); }};

 private:
  MockReply Resolve(const MockRequest& request) const;
  MockReply Content(const MockRequest& request) const;
  MockReply Tampered(const MockRequest& request, MockReply reply) const;
};

}  // namespace longhaul::testing
