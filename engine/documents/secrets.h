#pragma once

#include <string>
#include <string_view>

namespace longhaul {

// Whether a file is of a kind that keeps keys or passwords, by its name and its first bytes.
bool HoldsSecrets(const std::string& file_name, std::string_view head);

}  // namespace longhaul
