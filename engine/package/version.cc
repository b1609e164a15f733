#include "longhaul/version.h"

#include "engine/package/commit.h"  // Made by commit.cmake.

namespace longhaul {

Version GetVersion() { return {LONGHAUL_VERSION, kCommit, LONGHAUL_BACK_ENDS}; }

}  // namespace longhaul
