// The hub names a file by a hash of its contents, which it sends as the ETag: SHA-256 for a file in
// Git LFS, and otherwise the SHA-1 that Git gives a blob.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "io/file.h"

namespace longhaul {

enum class DigestKind { kGitSha1, kSha256 };

// Whether `text` is such a hash in lower-case hexadecimal. A commit looks like a kGitSha1.
bool IsDigest(std::string_view text, DigestKind kind);

// In lower-case hexadecimal. Calls `tick`, which may throw, after each megabyte.
std::string DigestFile(const File& file, DigestKind kind, const std::function<void()>& tick);

}  // namespace longhaul
