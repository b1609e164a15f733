#include "engine/cli/outcome.h"

#include <new>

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

}  // namespace

Outcome Attempt(const std::function<void()>& body) {
  try {
    body();
    return {};
  } catch (const Error& error) {
    return {ExitCode(error.code()), error.what()};
  } catch (const std::bad_alloc&) {
    return {ExitCode(ErrorCode::kDoesNotFit),
            "out of memory\n  longhaul plan shows what is needed; a smaller cache.host needs less"};
  } catch (const std::exception& error) {
    return {1, error.what()};
  }
}

}  // namespace longhaul::cli
