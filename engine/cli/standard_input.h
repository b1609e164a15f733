#pragma once

#include <filesystem>

#include "engine/cli/arguments.h"
#include "engine/cli/console.h"

namespace longhaul::cli {

bool IsStandardInput(const std::filesystem::path& path);

// Makes what is piped or redirected to `ask` its text, if it has no other. With another, standard
// input is left for whoever comes next, as in a shell's loop.
void TakePipedText(Arguments& arguments, Console& console);

}  // namespace longhaul::cli
