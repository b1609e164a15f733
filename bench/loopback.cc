#include "bench/loopback.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>

namespace longhaul::bench {

namespace {

// Port 0 binds to a free one. Any other connects.
File OpenLoopback(int port) {
  File file(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "a socket");
  const sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  if ((port == 0 ? bind : connect)(file.descriptor(), reinterpret_cast<const sockaddr*>(&address),
                                   sizeof address) != 0) {
    throw FileError(errno, "reach", fmt::format("port {}", port));
  }
  return file;
}

}  // namespace

int FreePort() {
  sockaddr_in address = {};
  socklen_t size = sizeof address;
  getsockname(OpenLoopback(0).descriptor(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

File Send(int port, const std::string& start, const std::string& body) {
  File socket = OpenLoopback(port);
  const std::string request = fmt::format(
      "{} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}", start,
      body.size(), body);
  send(socket.descriptor(), request.data(), request.size(), MSG_NOSIGNAL);
  return socket;
}

std::string Exchange(int port, const std::string& start, const std::string& body) {
  return ReadToEnd(Send(port, start, body).descriptor(), "a server's reply", int64_t{1} << 30);
}

}  // namespace longhaul::bench
