// Single HTTP requests over libcurl, which reads the proxy variables itself. Redirects and retries
// are the caller's.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "longhaul/error.h"

namespace longhaul {

// A failure that may pass: a connection refused, dropped or stalled, or a server too busy.
class TransientError : public Error {
 public:
  explicit TransientError(const std::string& message, std::chrono::seconds retry_after = {})
      : Error(ErrorCode::kIo, message), retry_after_(retry_after) {}

  std::chrono::seconds retry_after() const { return retry_after_; }

 private:
  std::chrono::seconds retry_after_;
};

struct HttpResponse {
  int status = 0;
  std::map<std::string, std::string> headers;  // Names in lower case.
  std::string redirect_url;                    // Absolute. Empty unless this is a redirect.

  std::string Header(const std::string& name) const;  // Empty if absent.
};

// The callbacks may throw, which ends the request.
struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;  // "Name: value"
  std::chrono::milliseconds stall_timeout{};
  // Takes the body of a 2xx response, piece by piece. Without it, the request is a HEAD.
  std::function<void(const HttpResponse&, std::string_view)> on_body;
  std::function<void()> tick;  // Called at least ten times a second.
};

// Keeps its connections open from one request to the next.
class HttpClient {
 public:
  // Empty paths mean the system's certificates.
  HttpClient(std::filesystem::path ca_file, std::filesystem::path ca_dir);

  HttpResponse Send(const HttpRequest& request);

 private:
  std::filesystem::path ca_file_;
  std::filesystem::path ca_dir_;
  std::shared_ptr<void> multi_;
};

// "scheme://host:port", or empty if `url` is not an http or https URL.
std::string UrlOrigin(const std::string& url);

// Percent-encodes all but the unreserved characters and those in `keep`.
std::string UrlEscape(std::string_view text, std::string_view keep = "");

}  // namespace longhaul
