#include "io/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

namespace longhaul {
namespace {

namespace fs = std::filesystem;

ErrorCode CodeFor(int error_number) {
  switch (error_number) {
    case ENOENT:
    case ENOTDIR:
    case EISDIR:
    case EEXIST:
    case EACCES:
    case EPERM:
    case EROFS:
    case ELOOP:
    case ENAMETOOLONG:
      return ErrorCode::kBadInput;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return ErrorCode::kDoesNotFit;
    default:
      return ErrorCode::kIo;
  }
}

template <typename Call>
auto RetryIfInterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

struct stat Status(const File& file) {
  struct stat status {};
  if (fstat(file.descriptor(), &status) != 0) throw FileError(errno, "examine", file.path());
  return status;
}

File Open(const fs::path& path, int flags, int mode) {
  const int descriptor =
      RetryIfInterrupted([&] { return open(path.c_str(), flags | O_CLOEXEC, mode); });
  if (descriptor < 0) throw FileError(errno, "open", path);
  File file(descriptor, path);
  if (S_ISDIR(Status(file).st_mode)) throw FileError(EISDIR, "open", path);
  return file;
}

void CreateDirectoriesWithMode(const fs::path& path, mode_t mode) {
  fs::path prefix;
  for (const fs::path& part : path) {
    prefix /= part;
    if (mkdir(prefix.c_str(), mode) == 0) continue;
    const int reason = errno;
    std::error_code ignored;
    if (fs::is_directory(prefix, ignored)) continue;
    throw FileError(reason == EEXIST ? ENOTDIR : reason, "create the folder", prefix);
  }
}

}  // namespace

Error FileError(int error_number, std::string_view verb, const fs::path& path) {
  return {CodeFor(error_number), fmt::format("cannot {} {}: {}", verb, path.string(),
                                             std::generic_category().message(error_number))};
}

std::string ReadFile(const fs::path& path) {
  constexpr size_t kSpareBytes = 4096;
  const File file = File::OpenToRead(path);
  std::string bytes(file.Size() + kSpareBytes, '\0');
  size_t filled = 0;
  while (true) {
    if (filled == bytes.size()) bytes.resize(2 * filled);
    const ssize_t count = RetryIfInterrupted(
        [&] { return read(file.descriptor(), bytes.data() + filled, bytes.size() - filled); });
    if (count < 0) throw FileError(errno, "read", path);
    if (count == 0) break;
    filled += count;
  }
  bytes.resize(filled);
  return bytes;
}

void WriteFileAtomically(const fs::path& path, std::string_view bytes) {
  CreateDirectories(path.parent_path());
  const fs::path temporary = fmt::format("{}.{:08x}.tmp", path.string(), std::random_device()());
  File file = Open(temporary, O_WRONLY | O_CREAT | O_EXCL, File::kSharedMode);
  try {
    file.WriteAt(0, std::as_bytes(std::span(bytes)));
    file.Sync();
    if (rename(temporary.c_str(), path.c_str()) != 0) throw FileError(errno, "replace", path);
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

void CreatePrivateDirectories(const fs::path& path) { CreateDirectoriesWithMode(path, 0700); }

void CreateDirectories(const fs::path& path) { CreateDirectoriesWithMode(path, 0777); }

File File::OpenToRead(const fs::path& path) { return Open(path, O_RDONLY, 0); }

File File::OpenToUpdate(const fs::path& path, int mode) {
  return Open(path, O_RDWR | O_CREAT, mode);
}

File::File(int descriptor, fs::path path) : descriptor_(descriptor), path_(std::move(path)) {}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

int64_t File::Size() const { return Status(*this).st_size; }

void File::ReadAt(int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        RetryIfInterrupted([&] { return pread(descriptor_, bytes.data(), bytes.size(), offset); });
    if (count < 0) throw FileError(errno, "read", path_);
    if (count == 0) {
      throw Error(ErrorCode::kIo, fmt::format("cannot read {}: the file ends before byte {}",
                                              path_.string(), offset + bytes.size()));
    }
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void File::WriteAt(int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        RetryIfInterrupted([&] { return pwrite(descriptor_, bytes.data(), bytes.size(), offset); });
    if (count <= 0) throw FileError(count < 0 ? errno : ENOSPC, "write", path_);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void File::Truncate(int64_t size_bytes) {
  if (RetryIfInterrupted([&] { return ftruncate(descriptor_, size_bytes); }) != 0) {
    throw FileError(errno, "resize", path_);
  }
}

void File::Sync() {
  if (RetryIfInterrupted([&] { return fdatasync(descriptor_); }) != 0) {
    throw FileError(errno, "write", path_);
  }
}

bool File::TryLock() {
  if (RetryIfInterrupted([&] { return flock(descriptor_, LOCK_EX | LOCK_NB); }) == 0) return true;
  if (errno == EWOULDBLOCK) return false;
  throw FileError(errno, "lock", path_);
}

}  // namespace longhaul
