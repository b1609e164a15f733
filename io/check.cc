#include "io/check.h"

#include <cstdio>
#include <cstdlib>

namespace longhaul {

void CheckFailed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "longhaul: internal error at %s:%d: %s\n", file, line, condition);
  std::abort();
}

}  // namespace longhaul
