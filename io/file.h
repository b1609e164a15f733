// Blocking file access. Failures throw Error with the path and the system's reason: kBadInput when
// the user can mend the path (missing, a folder, no permission), kDoesNotFit when the disk is full,
// kIo otherwise.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace longhaul {

// Reads to the end, so pipes and the files of /proc work too.
std::string ReadFile(const std::filesystem::path& path);

// Readers see the old contents or the new, never a part. Creates the parent folders.
void WriteFileAtomically(const std::filesystem::path& path, std::string_view bytes);

}  // namespace longhaul
