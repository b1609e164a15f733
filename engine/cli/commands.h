#pragma once

#include "engine/cli/arguments.h"
#include "engine/cli/console.h"

namespace longhaul::cli {

// Checks all that is quick to check before it downloads, loads or reads anything.
void RunCommand(Arguments arguments, Console& console);

}  // namespace longhaul::cli
