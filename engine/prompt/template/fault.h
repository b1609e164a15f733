#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace longhaul::jinja {

// A mistake in a template. ChatTemplate turns it into an Error that names the file.
struct Fault : std::runtime_error {
  Fault(int at_line, const std::string& message) : std::runtime_error(message), line(at_line) {}

  int line;  // 0 until the evaluator, which knows where it is, fills it in.
};

template <typename... Args>
[[noreturn]] void FailAt(int line, fmt::format_string<Args...> format, Args&&... args) {
  throw Fault(line, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void Fail(fmt::format_string<Args...> format, Args&&... args) {
  FailAt(0, format, std::forward<Args>(args)...);
}

}  // namespace longhaul::jinja
