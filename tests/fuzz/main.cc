// libFuzzer's entry point. LONGHAUL_FUZZ names the target.
#include <cstdint>
#include <cstdlib>

#include "longhaul/error.h"
#include "tests/fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const name = std::getenv("LONGHAUL_FUZZ");
  for (const longhaul::fuzz::Target& target : longhaul::fuzz::kTargets) {
    if (name == nullptr || target.name != name) continue;
    try {
      target.run({reinterpret_cast<const char*>(data), size});
    } catch (const longhaul::Error& error) {
      if (error.code() != longhaul::ErrorCode::kBadInput) throw;
    }
    return 0;
  }
  std::abort();
}
