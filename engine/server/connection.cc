#include "engine/server/connection.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "engine/server/failure.h"

namespace longhaul::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr uint32_t kMostHeaderBytes = 16 << 10;
constexpr size_t kBufferBytes = 32 << 10;
constexpr double kSlowestBytesPerSecond = 64 << 10;

// Gives the first of `watched` that is ready, or their number at the deadline.
template <size_t kCount>
size_t Poll(std::array<pollfd, kCount> watched, Clock::time_point deadline) {
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    const int ready =
        poll(watched.data(), kCount, static_cast<int>(std::max<int64_t>(0, left.count())));
    if (ready < 0 && errno == EINTR) continue;
    return std::ranges::find_if(watched, [](const pollfd& one) { return one.revents != 0; }) -
           watched.begin();
  }
}

// A synchronous stream for Beast. Each byte that moves puts its deadline off a little, though never
// to more than the timeout from now. So neither silence nor a trickle can hold it.
class TimedStream {
 public:
  TimedStream(int socket, Seconds timeout, const Bell& abort)
      : socket_(socket), timeout_(timeout), abort_(abort) {}

  void Restart() { deadline_ = Clock::now() + Ticks(timeout_); }
  Clock::time_point deadline() const { return deadline_; }

  // NOLINTBEGIN(readability-identifier-naming): Beast's names.
  template <typename Buffers>
  size_t read_some(const Buffers& buffers, error_code& error) {
    return Move(buffers, POLLIN, error);
  }
  template <typename Buffers>
  size_t write_some(const Buffers& buffers, error_code& error) {
    return Move(buffers, POLLOUT, error);
  }
  // Beast asks for these too, and is never made to call them.
  template <typename Buffers>
  size_t read_some(const Buffers& buffers);
  template <typename Buffers>
  size_t write_some(const Buffers& buffers);
  // NOLINTEND(readability-identifier-naming)

 private:
  static Clock::duration Ticks(Seconds time) {
    return std::chrono::duration_cast<Clock::duration>(time);
  }

  template <typename Buffers>
  size_t Move(const Buffers& buffers, int16_t event, error_code& error) {
    std::array<iovec, 16> parts = {};
    msghdr message = {.msg_iov = parts.data()};
    for (auto at = asio::buffer_sequence_begin(buffers);
         at != asio::buffer_sequence_end(buffers) && message.msg_iovlen < parts.size(); ++at) {
      const asio::const_buffer part = *at;
      if (part.size() > 0)
        parts[message.msg_iovlen++] = {const_cast<void*>(part.data()), part.size()};
    }
    error = {};
    return message.msg_iovlen > 0 ? Move(message, event, error) : 0;
  }

  size_t Move(msghdr& message, int16_t event, error_code& error) {
    for (;;) {
      const ssize_t moved = event == POLLIN ? recvmsg(socket_, &message, 0)
                                            : sendmsg(socket_, &message, MSG_NOSIGNAL);
      if (moved > 0) {
        deadline_ = std::min(
            deadline_ + Ticks(Seconds(static_cast<double>(moved) / kSlowestBytesPerSecond)),
            Clock::now() + Ticks(timeout_));
        return moved;
      }
      if (moved == 0 || (errno != EAGAIN && errno != EINTR)) {
        error = asio::error::eof;
        return 0;
      }
      const size_t ready = Poll<2>({{{abort_.fd(), POLLIN}, {socket_, event}}}, deadline_);
      if (ready == 1 && Clock::now() < deadline_) continue;
      error = ready == 0 ? asio::error::operation_aborted : asio::error::timed_out;
      return 0;
    }
  }

  int socket_;
  Seconds timeout_;
  const Bell& abort_;
  Clock::time_point deadline_;
};

[[noreturn]] void ThrowStopping() { throw Failure(503, "the server is stopping"); }

}  // namespace

struct Connection::State {
  State(Descriptor descriptor, const ServerSettings& settings, const Shutdown& shutdown)
      : socket(std::move(descriptor)),
        settings(settings),
        shutdown(shutdown),
        stream(socket.fd(), Seconds(settings.timeout_s), shutdown.abort) {
    buffer.reserve(kBufferBytes);
  }

  void CheckRead(const error_code& error) const {
    if (!error) return;
    if (error == http::error::header_limit) {
      throw Failure(431, fmt::format("the headers are over {} bytes", kMostHeaderBytes));
    }
    if (error == http::error::body_limit) {
      throw Failure(413, fmt::format("the body is over the {} MiB that server.body_mib allows",
                                     settings.body_mib));
    }
    if (error == asio::error::timed_out) throw Failure(408, "the request came too slowly");
    if (error == asio::error::operation_aborted) ThrowStopping();
    if (error == http::error::end_of_stream || error == http::error::partial_message) throw Gone();
    throw Failure(400, "the request is not HTTP/1.1: " + error.message());
  }

  void Write(std::string_view bytes) {
    error_code error;
    stream.Restart();
    asio::write(stream, asio::buffer(bytes), error);
    if (error) throw Gone();
  }

  // Of a body of this size, or of a stream.
  void WriteHead(int status, std::string_view type, std::optional<size_t> bytes) {
    // What is left of a body would be taken for the next request.
    reusable = parser && parser->is_done() && parser->keep_alive() && !once && !shutdown.draining;
    const bool is_old = parser && parser->is_header_done() && parser->get().version() < 11;
    chunked = !bytes && !is_old;
    reusable = reusable && (bytes || chunked);

    http::response<http::empty_body> head(static_cast<http::status>(status), is_old ? 10 : 11);
    if (!type.empty()) head.set(http::field::content_type, type);
    for (const auto& [name, value] : headers) head.set(name, value);
    if (bytes) head.content_length(*bytes);
    if (chunked) head.chunked(true);
    head.keep_alive(reusable);
    http::response_serializer<http::empty_body> serializer(head);
    error_code error;
    stream.Restart();
    http::write_header(stream, serializer, error);
    if (error) throw Gone();
  }

  Descriptor socket;
  const ServerSettings& settings;
  const Shutdown& shutdown;
  Bell bell;
  TimedStream stream;
  boost::beast::flat_buffer buffer{kBufferBytes};
  bool reusable = true;
  bool once = false;

  // Of the request in hand.
  std::optional<http::request_parser<http::string_body>> parser;
  std::vector<std::pair<std::string, std::string>> headers;
  bool streaming = false;
  bool chunked = false;
};

Connection::Connection(Descriptor socket, const ServerSettings& settings, const Shutdown& shutdown)
    : state_(std::make_unique<State>(std::move(socket), settings, shutdown)) {}

Connection::~Connection() = default;

std::optional<RequestHead> Connection::ReadHead() {
  State& state = *state_;
  state.parser.reset();
  state.headers.clear();
  state.streaming = false;
  if (!state.reusable) return std::nullopt;
  state.stream.Restart();
  if (state.buffer.size() == 0 &&
      Poll<2>({{{state.socket.fd(), POLLIN}, {state.shutdown.drain.fd(), POLLIN}}},
              state.stream.deadline()) != 0) {
    return std::nullopt;
  }

  auto& parser = state.parser.emplace();
  parser.header_limit(kMostHeaderBytes);
  parser.body_limit(state.settings.body_mib << 20);
  error_code error;
  state.stream.Restart();
  http::read_header(state.stream, state.buffer, parser, error);
  state.CheckRead(error);
  if (state.shutdown.draining) ThrowStopping();

  const auto& request = parser.get();
  const std::string_view target = request.target();
  return RequestHead{.method = request.method_string(),
                     .path = std::string(target.substr(0, target.find('?'))),
                     .host = request[http::field::host],
                     .authorization = request[http::field::authorization],
                     .api_key = request["x-api-key"],
                     .origin = request[http::field::origin],
                     .wanted_headers = request[http::field::access_control_request_headers]};
}

std::string Connection::ReadBody(const std::function<void(int64_t bytes)>& on_growth) {
  State& state = *state_;
  auto& parser = *state.parser;
  if (!parser.is_done() &&
      boost::beast::iequals(parser.get()[http::field::expect], "100-continue")) {
    state.Write("HTTP/1.1 100 Continue\r\n\r\n");
  }
  while (!parser.is_done()) {
    error_code error;
    http::read_some(state.stream, state.buffer, parser, error);
    state.CheckRead(error);
    on_growth(std::ssize(parser.get().body()));
  }
  return std::move(parser.get().body());
}

void Connection::AddHeader(std::string name, std::string value) {
  state_->headers.emplace_back(std::move(name), std::move(value));
}

void Connection::BeginReply(int status, std::string_view type, size_t body_bytes) {
  state_->WriteHead(status, type, body_bytes);
}

void Connection::BeginStream(std::string_view type) {
  state_->WriteHead(200, type, std::nullopt);
  state_->streaming = true;
}

void Connection::Write(std::string_view piece) {
  if (piece.empty()) return;  // As a chunk, it would end the stream.
  if (state_->parser && state_->parser->get().method() == http::verb::head) return;
  state_->Write(state_->chunked ? fmt::format("{:x}\r\n{}\r\n", piece.size(), piece) : piece);
}

void Connection::EndReply() {
  if (state_->chunked) state_->Write("0\r\n\r\n");
}

bool Connection::streaming() const { return state_->streaming; }

bool Connection::Wait(std::chrono::milliseconds time) {
  const State& state = *state_;
  const size_t ready = Poll<3>({{{state.socket.fd(), POLLRDHUP},
                                 {state.shutdown.abort.fd(), POLLIN},
                                 {state.bell.fd(), POLLIN}}},
                               Clock::now() + time);
  if (ready == 0) throw Gone();
  if (ready == 1) ThrowStopping();
  state.bell.Silence();
  return ready == 2;
}

const Bell& Connection::bell() const { return state_->bell; }

void Connection::EndAfterReply() { state_->once = true; }

// Closing a socket with unread bytes resets it, and the client may then lose the reply.
void Connection::Close() {
  State& state = *state_;
  if (state.reusable) return;  // It was idle.
  const int socket = state.socket.fd();
  ::shutdown(socket, SHUT_WR);
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(2);
  std::array<char, 4096> ignored = {};
  while (Clock::now() < deadline &&
         Poll<2>({{{state.shutdown.abort.fd(), POLLIN}, {socket, POLLIN}}}, deadline) == 1 &&
         recv(socket, ignored.data(), ignored.size(), 0) > 0) {
  }
}

}  // namespace longhaul::server
