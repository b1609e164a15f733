// The same prompts as an in-process batch, as streams from the server, and as streams from
// llama.cpp's. They take turns, and ratios are taken within a round. Nothing drafts or is reused.
#include <fmt/core.h>
#include <unistd.h>

#include <future>
#include <nlohmann/json.hpp>
#include <thread>

#include "bench/benchmarks.h"
#include "bench/loopback.h"
#include "bench/measure.h"
#include "bench/own_server.h"
#include "bench/program.h"
#include "engine/common/boundary.h"

namespace longhaul::bench {
namespace {

double StreamSeconds(int port, const std::vector<Request>& prompts, int64_t tokens) {
  const auto stream = [&](const std::string& prompt) {
    const nlohmann::json body = {{"prompt", prompt}, {"max_tokens", tokens},
                                 {"temperature", 0}, {"ignore_eos", true},
                                 {"stream", true},   {"stream_options", {{"include_usage", true}}}};
    const std::string reply = Exchange(port, "POST /v1/completions", body.dump());
    if (reply.find(fmt::format("\"completion_tokens\":{},", tokens)) != std::string::npos) return;
    throw Error(ErrorCode::kIo,
                fmt::format("a stream fell short, and ended with: {}",
                            reply.substr(std::max<size_t>(reply.size(), 400) - 400)));
  };
  const Stopwatch stopwatch;
  std::vector<std::future<void>> streams;
  streams.reserve(prompts.size());
  for (const Request& prompt : prompts)
    streams.push_back(std::async(std::launch::async, stream, prompt.text));
  for (std::future<void>& one : streams) one.get();
  return stopwatch.seconds();
}

void AwaitHealth(Program& program, int port) {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    program.RequireRunning();
    try {
      if (Exchange(port, "GET /health", "").starts_with("HTTP/1.1 200")) return;
    } catch (const Error&) {
      continue;  // It isn't listening yet.
    }
  }
}

// Everything that is timed, warmed up.
class Contest {
 public:
  Contest(const Config& config, const Monitor& monitor, const ServeOptions& options)
      : tokens_(options.decode_tokens), engine_(config, monitor), server_(config, monitor) {
    if (!options.program.empty()) {
      const int64_t seats = config.batch.size;
      peer_.emplace(
          std::vector<std::string>{
              options.program, "-m", options.file.empty() ? config.model.path : options.file, "-t",
              std::to_string(ThreadsFor(config.model)), "-np", std::to_string(seats), "-c",
              std::to_string(seats * (options.prompt_tokens + tokens_ + 64)), "-fa", options.flash,
              "--host", "127.0.0.1", "--port", std::to_string(peer_port_), "--log-disable"},
          STDERR_FILENO);
      AwaitHealth(*peer_, peer_port_);
      StreamSeconds(peer_port_, {{"Once"}}, 2);
    }
    StreamSeconds(server_.port(), {{"Once"}}, 2);
    engine_.Generate("Once", {}, LimitedTo(config, 2));
  }

  Row Round(const std::vector<Request>& prompts, bool server_first) {
    const auto tokens = static_cast<double>(std::ssize(prompts) * tokens_);
    double served = server_first ? tokens / StreamSeconds(server_.port(), prompts, tokens_) : 0;
    const Stopwatch stopwatch;
    for (const Result& result : engine_.GenerateAll(prompts)) {
      if (result.error) throw Error(*result.error);
    }
    const double batch = tokens / stopwatch.seconds();
    if (!server_first) served = tokens / StreamSeconds(server_.port(), prompts, tokens_);
    Row row = {{"streams", prompts.size()},
               {"batch", batch},
               {"server", served},
               {"of_batch", served / batch}};
    if (!peer_) return row;
    const double peer = tokens / StreamSeconds(peer_port_, prompts, tokens_);
    row.insert(row.end(), {{"peer", peer}, {"of_peer", served / peer}});
    return row;
  }

 private:
  int64_t tokens_;
  Engine engine_;
  OwnServer server_;
  int peer_port_ = FreePort();
  std::optional<Program> peer_;
};

}  // namespace

void RunServing(Session& session, const ServeOptions& options) {
  Config config = session.config;
  config.speculation = {.mode = "off"};
  config.sampling.max_tokens = options.decode_tokens;
  config.sampling.ignore_eos = true;
  config.cache.persist = false;
  config.server.kept_prompts = 0;
  Reporter reporter(session.monitor);
  const int64_t streams = config.batch.size;
  const Encoding encoding =
      EncodeAtLeast(LoadTokenizer(*OpenModel(config, reporter)), session.RequireText(),
                    options.rounds * streams * options.prompt_tokens + 1);
  std::optional<Contest> contest;
  std::vector<Row> rows;
  for (int round = 0; round < options.rounds; ++round) {
    const std::string key = session.Key(
        fmt::format("serve {} {} {} {} {} {}", options.program, options.file, options.flash,
                    options.prompt_tokens, options.decode_tokens, round));
    const auto make = [&]() -> Row {
      if (!contest) contest.emplace(config, session.monitor, options);
      std::vector<Request> prompts;
      for (int64_t i = round * streams; i < (round + 1) * streams; ++i) {
        const auto start = [&](int64_t piece) {
          return Snap(session.text, encoding.starts[piece * options.prompt_tokens], -1, 3);
        };
        prompts.push_back({session.text.substr(start(i), start(i + 1) - start(i))});
      }
      return contest->Round(prompts, round % 2 == 1);
    };
    rows.push_back(session.journal.FindOrAdd("serve", key, make));
  }
  fmt::print("Tokens generated a second, with the reading of the prompts\n{}",
             ToText(Summarise(rows)));
}

}  // namespace longhaul::bench
