#include <algorithm>
#include <string>

#include "engine/cli/arguments.h"
#include "engine/cli/commands.h"
#include "engine/cli/console.h"
#include "engine/cli/outcome.h"
#include "engine/cli/signals.h"

namespace longhaul::cli {
namespace {

int Main(int argc, char** argv) {
  InstallSignalHandlers();
  Console console;
  const auto [code, failure] = Attempt([&] {
    RunCommand(ParseArguments({argv + std::min(argc, 1), argv + argc}), console);
  });
  // An interrupt cuts input and output short, so any failure after it is only its effect.
  if (Interrupted()) {
    console.Say("interrupted");
    return kExitInterrupted;
  }
  if (code != 0) console.Say("error: " + failure);
  return code;
}

}  // namespace
}  // namespace longhaul::cli

int main(int argc, char** argv) { return longhaul::cli::Main(argc, argv); }
