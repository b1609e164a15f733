// The ask and generate commands.
#pragma once

#include "engine/cli/arguments.h"
#include "engine/cli/console.h"

namespace longhaul::cli {

// Prints the answers in order. A bad item of a batch is reported in its place and the others go on.
// The first one's code is then thrown at the end.
void AnswerAll(const Arguments& arguments, const Config& config, Console& console);

}  // namespace longhaul::cli
