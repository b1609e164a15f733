#include "engine/server/listener.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <thread>

#include "engine/server/failure.h"
#include "longhaul/error.h"

namespace longhaul::server {
namespace {

constexpr std::chrono::milliseconds kTick(50);
// Connections past the limit that are told so at a time. Any more wait in the system's backlog.
constexpr int64_t kMostSurplus = 16;

void SwitchOn(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof on);
}

// A connection takes two, and the usual soft limit is 1,024.
void AllowMoreDescriptors() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// The usual stack of 8 MiB for each would use up a limit on the address space. Gives an errno.
int StartThread(pthread_t& thread, std::function<void()>& work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 20);
  const auto run = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  const int error = pthread_create(&thread, &attributes, run, &work);
  pthread_attr_destroy(&attributes);
  return error;
}

[[noreturn]] void ThrowCannotListen(const ServerSettings& settings, const char* reason) {
  throw Error(ErrorCode::kBadInput,
              fmt::format("cannot listen on \"{}\", port {}: {}; give another --host or --port",
                          settings.host, settings.port, reason));
}

}  // namespace

Listener::Listener(const ServerSettings& settings, const Log& log)
    : settings_(settings), log_(log) {
  AllowMoreDescriptors();
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(settings.host.c_str(), std::to_string(settings.port).c_str(),
                                    &hints, &found)) {
    ThrowCannotListen(settings, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, freeaddrinfo);
  for (const addrinfo* address = found;; address = address->ai_next) {
    socket_ = Descriptor(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    SwitchOn(socket_.fd(), SOL_SOCKET, SO_REUSEADDR);
    if (bind(socket_.fd(), address->ai_addr, address->ai_addrlen) == 0) break;
    if (address->ai_next == nullptr || errno == EADDRINUSE) {
      ThrowCannotListen(settings, std::strerror(errno));
    }
  }

  sockaddr_storage storage = {};
  auto* bound = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  getsockname(socket_.fd(), bound, &size);
  std::array<char, NI_MAXHOST> host = {};
  std::array<char, NI_MAXSERV> port = {};
  getnameinfo(bound, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  const std::string name = host.data();
  url_ = fmt::format("http://{}:{}", bound->sa_family == AF_INET6 ? "[" + name + "]" : name,
                     port.data());
  is_loopback_ = name.starts_with("127.") || name == "::1";
}

void Listener::Listen() {
  if (listen(socket_.fd(), SOMAXCONN) != 0) ThrowCannotListen(settings_, std::strerror(errno));
}

void Listener::Run(const Handler& handler, const std::function<bool()>& stops) {
  while (!stops()) {
    pollfd waiting = {socket_.fd(), POLLIN};
    const bool has_room = std::ssize(workers_) < settings_.connections + kMostSurplus;
    const int ready = poll(&waiting, has_room ? 1 : 0, kTick.count());
    JoinFinished();
    if (ready > 0) Accept(handler);
  }
  shutdown_.draining = true;
  socket_ = Descriptor();
  shutdown_.drain.Ring();
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::duration<double>(settings_.drain_s);
  for (JoinFinished(); !workers_.empty(); JoinFinished()) {
    if (std::chrono::steady_clock::now() >= deadline) shutdown_.abort.Ring();
    std::this_thread::sleep_for(kTick);
  }
}

void Listener::Accept(const Handler& handler) {
  Descriptor socket(accept4(socket_.fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (socket.fd() < 0) return std::this_thread::sleep_for(kTick);  // Descriptors may be short.
  SwitchOn(socket.fd(), IPPROTO_TCP, TCP_NODELAY);
  const bool surplus = std::ssize(workers_) >= settings_.connections;
  try {
    std::list<Worker> started(1);
    Worker& worker = started.front();
    worker.socket = std::move(socket);
    worker.work = [this, &handler, &worker, surplus] {
      try {
        Connection connection(std::move(worker.socket), settings_, shutdown_);
        handler(connection, surplus);
        connection.Close();
      } catch (const Gone&) {
        log_.Write(Log::Level::kDebug, "a client has left");
      } catch (const std::exception& fault) {
        log_.Write(Log::Level::kError, fault.what());
      }
      worker.done = true;
    };
    if (const int error = StartThread(worker.thread, worker.work)) {
      throw std::system_error(error, std::generic_category(), "a connection got no thread");
    }
    workers_.splice(workers_.end(), started);
  } catch (const std::exception& fault) {
    log_.Write(Log::Level::kError, fault.what());  // The connection is closed.
  }
}

void Listener::JoinFinished() {
  workers_.remove_if([](Worker& worker) {
    if (!worker.done) return false;
    pthread_join(worker.thread, nullptr);
    return true;
  });
}

}  // namespace longhaul::server
