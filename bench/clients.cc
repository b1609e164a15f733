// What other clients cost a request: those that fill the batch now, and those that have left their
// prompts on the disk. Each figure is a ratio within a round.
#include <fmt/core.h>

#include <ctime>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "bench/benchmarks.h"
#include "bench/loopback.h"
#include "bench/measure.h"
#include "bench/own_server.h"
#include "engine/common/platform.h"

namespace longhaul::bench {
namespace {

namespace fs = std::filesystem;

constexpr const char* kChats = "/v1/chat/completions";

std::string Chat(const std::string& text, int64_t tokens, int64_t answers = 1) {
  return nlohmann::json{{"messages", {{{"role", "user"}, {"content", text}}}},
                        {"max_tokens", tokens},
                        {"n", answers},
                        {"temperature", 1},
                        {"seed", 1},
                        {"ignore_eos", true}}
      .dump();
}

double Seconds(const OwnServer& server, const std::string& body) {
  const Stopwatch stopwatch;
  server.Post(kChats, body);
  return stopwatch.seconds();
}

Row ShareRound(const OwnServer& server, int64_t seats) {
  constexpr int64_t kSteps = 32;
  const std::string story = "Tell me a long story.";
  const double start_s = Seconds(server, Chat(story, 1, seats));
  const double step_s = (Seconds(server, Chat(story, 1 + kSteps, seats)) - start_s) / kSteps;
  const double alone_s = Seconds(server, Chat("hi", 1));
  const File other = Send(server.port(), std::string("POST ") + kChats, Chat(story, 4096, seats));
  std::this_thread::sleep_for(std::chrono::duration<double>(start_s + 2 * kSteps * step_s));
  const double beside_s = Seconds(server, Chat("hi", 1));
  return {{"alone_ms", 1e3 * alone_s},
          {"step_ms", 1e3 * step_s},
          {"beside_ms", 1e3 * beside_s},
          {"of_alone_less_a_step", (beside_s - step_s) / alone_s}};
}

double CpuSeconds(clockid_t clock) {
  timespec time = {};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

// A server that saves every prompt, in a folder that goes with it.
class Saver {
 public:
  Saver(Config config, const Monitor& monitor, int64_t prompts) : random_(prompts) {
    config.cache.dir =
        CacheDirFor(config.cache) / fmt::format("bench-{:08x}", std::random_device()());
    config.cache.persist = config.server.persist = true;
    folder_.path = config.cache.dir;
    server_.emplace(config, monitor);
    CpuSecondsEach(prompts);
  }

  // Of new prompts, without the client's own.
  double CpuSecondsEach(int64_t prompts) {
    const auto spent = [] {
      return CpuSeconds(CLOCK_PROCESS_CPUTIME_ID) - CpuSeconds(CLOCK_THREAD_CPUTIME_ID);
    };
    const double before = spent();
    for (int64_t i = 0; i < prompts; ++i) {
      std::vector<int> tokens(kPromptTokens);
      for (int& token : tokens) token = static_cast<int>(32 + random_() % 64);
      server_.value().Post("/v1/completions",
                           nlohmann::json{{"prompt", tokens}, {"max_tokens", 1}}.dump());
    }
    return (spent() - before) / static_cast<double>(prompts);
  }

 private:
  static constexpr int64_t kPromptTokens = 100;  // Just enough to be saved.

  struct Folder {
    ~Folder() {
      std::error_code ignored;
      fs::remove_all(path, ignored);
    }

    fs::path path;
  };

  Folder folder_;
  std::mt19937_64 random_;
  std::optional<OwnServer> server_;
};

}  // namespace

void RunSharing(Session& session, const ClientOptions& options) {
  Config config = session.config;
  config.server.kept_prompts = 0;
  std::optional<OwnServer> server;
  std::vector<Row> rows;
  rows.reserve(options.rounds);
  for (int round = 0; round < options.rounds; ++round) {
    rows.push_back(
        session.journal.FindOrAdd("share", session.Key(fmt::format("share {}", round)), [&] {
          if (!server) server.emplace(config, session.monitor);
          return ShareRound(*server, config.batch.size);
        }));
  }
  fmt::print("A first token, alone and beside a client that asks for {} long answers\n{}",
             config.batch.size, ToText(Summarise(rows)));
}

void RunSavedPrompts(Session& session, const ClientOptions& options) {
  constexpr int64_t kFew = 100;
  constexpr int64_t kTimed = 20;
  std::optional<Saver> few;
  std::optional<Saver> many;
  std::vector<Row> rows;
  for (int round = 0; round < options.rounds; ++round) {
    const std::string key = session.Key(fmt::format("prompts {} {}", options.prompts, round));
    rows.push_back(session.journal.FindOrAdd("prompts", key, [&]() -> Row {
      if (!many) many.emplace(session.config, session.monitor, options.prompts);
      few.emplace(session.config, session.monitor, kFew);
      const double few_s = few->CpuSecondsEach(kTimed);
      const double many_s = many->CpuSecondsEach(kTimed);
      return {{"prompts", options.prompts},
              {"after_100_ms", 1e3 * few_s},
              {"after_all_ms", 1e3 * many_s},
              {"ratio", many_s / few_s}};
    }));
  }
  fmt::print("The server's CPU time for a request that it saves\n{}", ToText(Summarise(rows)));
}

}  // namespace longhaul::bench
