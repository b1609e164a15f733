#pragma once

namespace longhaul {

[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);

}  // namespace longhaul

// Aborts when an invariant is broken, in every build. Bad input and failed I/O throw Error instead.
#define LONGHAUL_CHECK(condition) \
  ((condition) ? static_cast<void>(0) : ::longhaul::CheckFailed(#condition, __FILE__, __LINE__))
