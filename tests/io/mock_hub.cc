#include "tests/io/mock_hub.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <sstream>
#include <stdexcept>
#include <utility>

namespace longhaul::testing {
namespace {

std::string LastPart(const std::string& target) { return target.substr(target.rfind('/') + 1); }

}  // namespace

MockServer::MockServer(Handler handler)
    : handler_(std::move(handler)), listener_(socket(AF_INET, SOCK_STREAM, 0), "listener") {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  const int listener = listener_.descriptor();
  if (bind(listener, generic, size) != 0 || listen(listener, 16) != 0 ||
      getsockname(listener, generic, &size) != 0) {
    throw std::runtime_error("cannot listen on loopback");
  }
  url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::thread([this, listener] {
    for (int peer = 0; (peer = accept(listener, nullptr, nullptr)) >= 0;) Serve(File(peer, "peer"));
  });
}

MockServer::~MockServer() {
  shutdown(listener_.descriptor(), SHUT_RDWR);
  thread_.join();
}

std::vector<MockRequest> MockServer::TakeRequests() {
  const std::lock_guard lock(mutex_);
  return std::exchange(requests_, {});
}

void MockServer::Serve(const File& connection) {
  std::string text;
  char byte = 0;
  while (!text.ends_with("\r\n\r\n")) {
    if (recv(connection.descriptor(), &byte, 1, 0) != 1) return;
    text += byte;
  }
  MockRequest request;
  std::istringstream lines(text);
  std::string name;
  std::string value;
  lines >> request.method >> request.target >> value;
  while (std::getline(lines >> std::ws, name, ':') && std::getline(lines >> std::ws, value, '\r')) {
    request.headers[name] = value;
  }
  {
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
  }

  const MockReply reply = handler_(request);
  text = fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\nContent-Length: {}\r\n",
                     reply.status, reply.body.size());
  for (const auto& [key, content] : reply.headers) text += fmt::format("{}: {}\r\n", key, content);
  text += "\r\n";
  if (request.method == "GET") text += reply.body.substr(0, reply.sent_bytes);
  if (!reply.silent) send(connection.descriptor(), text.data(), text.size(), MSG_NOSIGNAL);
  if (reply.stall || reply.silent) recv(connection.descriptor(), &byte, 1, 0);
}

MockReply MockHub::Resolve(const MockRequest& request) const {
  const std::string name = LastPart(request.target);
  if (request.target.starts_with("/api/resolve-cache/")) return Content(request);
  const auto refuse = [&](int status, const char* code) {
    return is_mirror ? MockReply{404} : MockReply{status, {{"X-Error-Code", code}}};
  };
  if (request.target.starts_with("/api/models/acme/tiny/revision/")) {
    std::string siblings;
    for (const auto& [file, blob] : files) {
      siblings += fmt::format(R"({}{{"rfilename": "{}"}})", siblings.empty() ? "" : ",", file);
    }
    return {200, {}, fmt::format(R"({{"sha": "{}", "siblings": [{}]}})", commit, siblings)};
  }
  if (!request.target.starts_with("/acme/tiny/resolve/")) return refuse(401, "RepoNotFound");
  const std::string revision = LastPart(request.target.substr(0, request.target.rfind('/')));
  const bool is_commit = revision.size() == commit.size();
  if (!is_commit && revision != "main" && revision != "refs%2Fpr%2F1") {
    return refuse(404, "RevisionNotFound");
  }

  MockReply reply;
  const auto found = files.find(name);
  if (found == files.end()) {
    reply = refuse(404, "EntryNotFound");
    if (is_mirror) return reply;
  } else if (const Blob& blob = found->second; is_mirror) {
    reply = Content(request);
  } else if (blob.etag.size() == 64) {
    reply = {302,
             {{"Location", storage.url() + "/signed/" + name},
              {"X-Linked-Etag", '"' + blob.etag + '"'},
              {"X-Linked-Size", std::to_string(blob.bytes.size())}},
             "Found"};
  } else {
    reply = {307, {{"Location", "/api/resolve-cache/" + name}}, "Temporary Redirect"};
  }
  reply.headers["X-Repo-Commit"] = is_commit ? revision : commit;
  return reply;
}

MockReply MockHub::Content(const MockRequest& request) const {
  const Blob& blob = files.at(LastPart(request.target));
  MockReply reply{200, {{"ETag", "W/\"" + blob.etag + '"'}}, blob.bytes};
  if (const auto range = request.headers.find("Range"); range != request.headers.end()) {
    const size_t first = std::stoul(range->second.substr(range->second.find('=') + 1));
    reply.status = 206;
    reply.headers["Content-Range"] =
        fmt::format("bytes {}-{}/{}", first, blob.bytes.size() - 1, blob.bytes.size());
    reply.body.erase(0, first);
  }
  return reply;
}

MockReply MockHub::Tampered(const MockRequest& request, MockReply reply) const {
  if (tamper) tamper(request, reply);
  return reply;
}

}  // namespace longhaul::testing
