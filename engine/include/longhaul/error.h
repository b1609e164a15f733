#pragma once

#include <stdexcept>
#include <string>

namespace longhaul {

enum class ErrorCode {
  kBadInput,    // A setting, a text or a model's files. The command line exits with 2.
  kDoesNotFit,  // Too little memory or disk. Exits with 3.
  kIo,          // A read, a write or a download failed. Exits with 1.
  kNumeric,     // The model's output is not finite. Exits with 1.
  kCancelled,   // Monitor::cancelled returned true. Exits with 130.
  kDevice,      // The GPU or its driver failed. Exits with 1.
};

// Every failure that Longhaul reports. The message names the offending value and, where there is
// one, the remedy.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace longhaul
