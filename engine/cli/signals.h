// The process's signals. This is the program's only global state.
#pragma once

namespace longhaul::cli {

inline constexpr int kExitInterrupted = 130;

// From here on, a closed pipe or a file-size limit fails the write instead of killing the process,
// and SIGINT or SIGTERM exits at once with kExitInterrupted.
void InstallSignalHandlers();

// From here on, the first SIGINT or SIGTERM only sets Interrupted() and ends standard input, so
// that the engine can clean up. The second exits at once.
void DeferInterrupts();

// From here on, SIGINT leaves standard input open, and can be forgiven. SIGTERM can't.
void KeepInputOnInterrupts();
// Clears Interrupted(). False if the program has to end all the same.
bool ForgiveInterrupt();

// Clears Interrupted() for a command whose ordinary end is a signal.
void SettleInterrupt();

bool Interrupted();

}  // namespace longhaul::cli
