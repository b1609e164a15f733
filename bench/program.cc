#include "bench/program.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "io/file.h"

namespace longhaul::bench {

Program::Program(std::vector<std::string> words, int out) : name_(words.front()) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
  const int error = posix_spawnp(&id_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw FileError(error, "start", name_);
}

Program::~Program() {
  if (id_ == 0) return;
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

void Program::Wait() {
  int status = 0;
  if (waitpid(std::exchange(id_, 0), &status, 0) < 0 || status != 0) {
    throw Error(ErrorCode::kIo, name_ + " failed");
  }
}

void Program::RequireRunning() {
  if (waitpid(id_, nullptr, WNOHANG) == 0) return;
  id_ = 0;
  throw Error(ErrorCode::kIo, name_ + " has ended");
}

}  // namespace longhaul::bench
