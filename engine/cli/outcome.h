#pragma once

#include <functional>
#include <string>

namespace longhaul::cli {

struct Outcome {
  int exit_code = 0;
  std::string failure;
};

// Runs the body of a program, whatever it throws.
Outcome Attempt(const std::function<void()>& body);

}  // namespace longhaul::cli
