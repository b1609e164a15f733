#include "io/hub/repo_cache.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <system_error>

#include "io/hub/digest.h"
#include "io/json.h"
#include "io/strings.h"

namespace longhaul {
namespace {

namespace fs = std::filesystem;

std::string FolderName(std::string repo) {
  return "models--" + repo.replace(repo.find('/'), 1, "--");
}

bool IsFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool ListingLacks(const fs::path& path, const std::string& file) {
  if (!IsFile(path)) return false;
  try {
    const nlohmann::json tree = ParseUnorderedJson(ReadFile(path), path.string());
    const auto version = tree.find("format_version");
    const auto files = tree.find("files");
    return version != tree.end() && *version == 1 && files != tree.end() && files->is_object() &&
           !files->contains(file);
  } catch (const Error&) {
    return false;  // The listing only saves a request, so a damaged one counts as none.
  }
}

}  // namespace

RepoCache::RepoCache(const fs::path& cache_dir, const std::string& repo)
    : folder_(cache_dir / FolderName(repo)), locks_(cache_dir / ".locks" / FolderName(repo)) {}

fs::path RepoCache::RefPath(const std::string& revision) const {
  return folder_ / "refs" / revision;
}

fs::path RepoCache::BlobPath(const std::string& etag) const { return folder_ / "blobs" / etag; }

fs::path RepoCache::SnapshotPath(const std::string& commit, const std::string& file) const {
  return folder_ / "snapshots" / commit / file;
}

std::string RepoCache::ReadRef(const std::string& revision) const {
  if (!IsFile(RefPath(revision))) return {};
  std::string commit = ReadFile(RefPath(revision));
  commit.resize(commit.find_last_not_of(" \r\n") + 1);
  return IsDigest(commit, DigestKind::kGitSha1) ? commit : "";
}

void RepoCache::WriteRef(const std::string& revision, const std::string& commit) const {
  WriteFileAtomically(RefPath(revision), commit);
}

bool RepoCache::Has(const std::string& commit, const std::string& file) const {
  return IsFile(SnapshotPath(commit, file));
}

std::vector<std::string> RepoCache::List(const std::string& commit) const {
  const fs::path snapshot = folder_ / "snapshots" / commit;
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(snapshot, error), end; entry != end;
       entry.increment(error)) {
    if (IsFile(entry->path())) files.push_back(entry->path().lexically_relative(snapshot));
  }
  return files;
}

bool RepoCache::IsKnownAbsent(const std::string& commit, const std::string& file) const {
  return IsFile(folder_ / ".no_exist" / commit / file) ||
         ListingLacks(folder_ / "trees" / (commit + ".json"), file);
}

void RepoCache::RecordAbsent(const std::string& commit, const std::string& file) const {
  WriteFileAtomically(folder_ / ".no_exist" / commit / file, "");
}

std::vector<std::string> RepoCache::ReadListing(const std::string& commit) const {
  try {
    auto files = SplitAt<std::string>(ReadFile(folder_ / ".listings" / commit), '\n');
    files.pop_back();
    return files;
  } catch (const Error&) {
    return {};  // It only saves a request.
  }
}

void RepoCache::WriteListing(const std::string& commit,
                             const std::vector<std::string>& files) const {
  std::string text;
  for (const std::string& file : files) text += file + '\n';
  WriteFileAtomically(folder_ / ".listings" / commit, text);
}

File RepoCache::OpenLock(const std::string& etag) const {
  CreateDirectories(locks_);
  return File::OpenToUpdate(locks_ / (etag + ".lock"), File::kSharedMode);
}

void RepoCache::Link(const std::string& commit, const std::string& file,
                     const std::string& etag) const {
  const fs::path link = SnapshotPath(commit, file);
  const fs::path blob = BlobPath(etag);
  CreateDirectories(link.parent_path());
  unlink(link.c_str());  // It may be there and point at a blob that was deleted.
  // A relative link lets the cache be moved. Where there are no links, as on exFAT, the blob moves.
  const fs::path target = blob.lexically_relative(link.parent_path());
  if (symlink(target.c_str(), link.c_str()) != 0 && std::rename(blob.c_str(), link.c_str()) != 0) {
    throw FileError(errno, "create", link);
  }
}

}  // namespace longhaul
