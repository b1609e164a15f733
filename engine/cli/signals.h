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

bool Interrupted();

}  // namespace longhaul::cli
