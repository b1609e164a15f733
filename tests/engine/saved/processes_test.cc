// Several processes read, ask, refresh and remove names in one store, and some are killed. What
// each name holds is compared with a map.
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>
#include <optional>

#include "tests/engine/rig.h"

namespace longhaul::testing {
namespace {

enum class Verb { kRead, kAsk, kRefresh, kRemove, kRemoveUnnamed, kEdit };

struct Step {
  Verb verb = Verb::kRead;
  int name = 0;
  int file = 0;
  bool pauses = false;  // Once it has begun to read, so that the next step overtakes it.
  bool dies = false;    // While it pauses.
};

// A step's outcome is its text's length, which tells every version apart, or one of these.
constexpr int64_t kPaused = -1;
constexpr int64_t kRefused = -2;

std::string NameOf(int name) { return fmt::format("n{}", name); }

// A process with one engine, which keeps its last context open.
class Worker {
 public:
  Worker(const Config& config, const TempDir& dir) {
    std::array<int, 2> ends = {};
    socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data());
    pid_ = fork();
    socket_ = ends[pid_ == 0 ? 0 : 1];
    close(ends[pid_ == 0 ? 1 : 0]);
    if (pid_ == 0) Work(config, dir);
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    close(socket_);
  }

  // Any step lets one that has paused go on.
  int64_t Do(const Step& step) const { return Trade<int64_t>(step); }

 private:
  template <typename In, typename Out>
  In Trade(const Out& out) const {
    In in = {};
    if (send(socket_, &out, sizeof out, MSG_NOSIGNAL) < 0 || read(socket_, &in, sizeof in) <= 0) {
      throw std::runtime_error("the other process has gone");
    }
    return in;
  }

  [[noreturn]] void Work(const Config& config, const TempDir& dir) const noexcept {
    Step step;
    const auto pause = [&](const Progress& progress) {
      if (progress.stage == Progress::Stage::kRead && std::exchange(step.pauses, false))
        Trade<Step>(kPaused);
    };
    Engine engine(config, {.on_notice = [](auto) {}, .on_progress = pause});
    std::optional<Context> open;
    if (read(socket_, &step, sizeof step) <= 0) _exit(1);
    for (int64_t outcome = 0;; step = Trade<Step>(std::exchange(outcome, 0))) {
      const std::string name = NameOf(step.name);
      try {
        if (step.verb == Verb::kRemove) RemoveContext(config, name);
        if (step.verb == Verb::kRemoveUnnamed) RemoveUnnamedContexts(config);
        if (step.verb == Verb::kRead) open = engine.ReadAs(name, {dir / NameOf(step.file)});
        if (step.verb == Verb::kRefresh) open = engine.Refresh(name);
        if (step.verb == Verb::kAsk) open.emplace(engine.Open(name)).Ask("Who?");
        if (step.verb <= Verb::kRefresh) outcome = open.value().tokens();
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kBadInput) _exit(1);
        outcome = kRefused;
      }
    }
  }

  pid_t pid_;
  int socket_;
};

class Processes : public Rig {
 protected:
  struct Held {
    int file = 0;
    int64_t bytes = 0;
  };

  Processes() {
    config.cache.persist = true;
    config.model.threads = 1;
    config.sampling.max_tokens = 1;
    Write({.layers = 1, .trained_tokens = 192});
    config.attention.exact_tokens = AttentionSettings::kAll;
  }

  // Versions of a file start alike, so their runs branch.
  void Edit(int file) {
    files_[file] = ++bytes_;
    dir.Write(NameOf(file), Prose(40, file + 1) + Prose(bytes_ - 41, bytes_) + ".");
  }

  std::optional<Held> Find(int name) const {
    return names_.contains(name) ? std::optional(names_.at(name)) : std::nullopt;
  }

  // Runs the step at `next`, and those that overtake it.
  void Play(const std::vector<Step>& steps, size_t& next, size_t depth) {
    Step step = steps[next++];
    if (step.verb == Verb::kEdit) return Edit(step.file);
    step.pauses = step.pauses && depth + 1 < workers_.size() && next < steps.size();
    const std::optional<Held> before = Find(step.name);
    const int file = step.verb == Verb::kRefresh && before ? before->file : step.file;
    const Held loaded = {file, files_[file]};

    std::optional<Worker>& worker = workers_[depth];
    if (!worker) worker.emplace(config, dir);
    int64_t outcome = worker->Do(step);
    if (outcome == kPaused) {
      Play(steps, next, depth + 1);
      if (step.dies) return worker.reset();
      outcome = worker->Do({});
    }

    const std::optional<Held> now = Find(step.name);
    const bool unchanged = before && now && before->bytes == now->bytes;
    int64_t expected = 0;
    if (step.verb == Verb::kAsk) expected = before ? before->bytes : kRefused;
    if (step.verb == Verb::kRemove && names_.erase(step.name) == 0) expected = kRefused;
    if (step.verb == Verb::kRefresh && !unchanged) expected = kRefused;
    if (step.verb == Verb::kRead || (step.verb == Verb::kRefresh && unchanged)) {
      expected = (names_[step.name] = loaded).bytes;
    }
    RC_ASSERT(outcome == expected);
  }

  void Check(const std::vector<Step>& steps) {
    for (std::optional<Worker>& worker : workers_) worker.reset();
    names_.clear();
    bytes_ = 100;
    std::filesystem::remove_all(config.cache.dir);
    for (const int file : {0, 1}) Edit(file);
    for (size_t next = 0; next < steps.size();) Play(steps, next, 0);
    for (std::optional<Worker>& worker : workers_) worker.reset();

    RemoveUnnamedContexts(config);
    RC_ASSERT(ListContexts(config).size() == names_.size());
    for (const auto& [name, held] : names_) {
      const Context context = Engine(config, monitor).Open(NameOf(name));
      RC_ASSERT(context.tokens() == held.bytes);
      RC_ASSERT(context.cached_tokens() == held.bytes);
    }
  }

 private:
  std::array<std::optional<Worker>, 3> workers_;
  std::map<int, Held> names_;
  std::map<int, int64_t> files_;
  int64_t bytes_ = 0;
};

TEST_F(Processes, LeaveEachNameWithTheTextOfTheLastToFinishAndAllItsKv) {
  const auto below = [](int end) {
    return rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, end));
  };
  const auto step = rc::gen::apply(
      [](Verb verb, int name, int file, int fate) {
        return Step{verb, name, file, fate > 0, fate == 4};
      },
      rc::gen::element(Verb::kRead, Verb::kRead, Verb::kAsk, Verb::kRefresh, Verb::kRefresh,
                       Verb::kRemove, Verb::kRemoveUnnamed, Verb::kEdit, Verb::kEdit),
      below(2), below(2), below(5));
  EXPECT_TRUE(rc::check(
      [&] { Check(*rc::gen::scale(0.25, rc::gen::container<std::vector<Step>>(step))); }));
}

}  // namespace
}  // namespace longhaul::testing
