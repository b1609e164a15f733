#include "engine/cli/signals.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

namespace longhaul::cli {
namespace {

std::atomic<bool> deferred = false;
std::atomic<bool> interrupted = false;
std::atomic<bool> keeps_input = false;
std::atomic<bool> forgivable = true;
static_assert(std::atomic<bool>::is_always_lock_free);

void OnInterrupt(int signal) {
  if (!deferred || interrupted.exchange(true)) _exit(kExitInterrupted);
  if (keeps_input && signal == SIGINT) return;
  forgivable = false;
  // A reader that retries after EINTR would otherwise go on waiting for the user to type.
  const int saved = errno;
  const int nothing = open("/dev/null", O_RDONLY);
  if (nothing > STDIN_FILENO) {
    dup2(nothing, STDIN_FILENO);
    close(nothing);
  }
  errno = saved;
}

}  // namespace

void InstallSignalHandlers() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  struct sigaction action = {};  // No SA_RESTART, so a write to a stalled pipe returns.
  action.sa_handler = OnInterrupt;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

void DeferInterrupts() { deferred = true; }

void KeepInputOnInterrupts() { keeps_input = true; }

bool ForgiveInterrupt() {
  interrupted = false;
  if (forgivable) return true;
  interrupted = true;
  return false;
}

void SettleInterrupt() { interrupted = false; }

bool Interrupted() { return interrupted; }

}  // namespace longhaul::cli
