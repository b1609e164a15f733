#include <algorithm>
#include <new>
#include <string>

#include "engine/cli/arguments.h"
#include "engine/cli/commands.h"
#include "engine/cli/console.h"
#include "engine/cli/signals.h"
#include "longhaul/error.h"

namespace longhaul::cli {
namespace {

int ExitCode(ErrorCode code) {
  switch (code) {
    case ErrorCode::kBadInput:
      return 2;
    case ErrorCode::kDoesNotFit:
      return 3;
    case ErrorCode::kCancelled:
      return kExitInterrupted;
    case ErrorCode::kIo:
    case ErrorCode::kNumeric:
    case ErrorCode::kDevice:
      break;
  }
  return 1;
}

int Main(int argc, char** argv) {
  InstallSignalHandlers();
  Console console;
  int code = 0;
  std::string failure;
  try {
    RunCommand(ParseArguments({argv + std::min(argc, 1), argv + argc}), console);
  } catch (const Error& error) {
    code = ExitCode(error.code());
    failure = error.what();
  } catch (const std::bad_alloc&) {
    code = ExitCode(ErrorCode::kDoesNotFit);
    failure =
        "out of memory\n  longhaul plan shows what is needed; a smaller cache.host needs less";
  } catch (const std::exception& error) {
    code = 1;
    failure = error.what();
  }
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
