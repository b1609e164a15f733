// One model's part of the cache that huggingface_hub keeps:
//
//   models--OWNER--NAME/refs/REVISION            the commit, as text
//                       blobs/ETAG               a file's contents
//                       snapshots/COMMIT/FILE    a link to the blob
//                       .no_exist/COMMIT/FILE    empty: the commit has no such file
//                       trees/COMMIT.json        all the commit's files; only read here
//                       .listings/COMMIT         their names, one a line; only used here
//   .locks/models--OWNER--NAME/ETAG.lock         held with flock while the blob is written
//
// Every name passed in is already known to be safe in a path.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "io/file.h"

namespace longhaul {

class RepoCache {
 public:
  RepoCache(const std::filesystem::path& cache_dir, const std::string& repo);

  std::filesystem::path RefPath(const std::string& revision) const;
  std::filesystem::path BlobPath(const std::string& etag) const;
  std::filesystem::path SnapshotPath(const std::string& commit, const std::string& file) const;

  // Empty if the revision has no valid record.
  std::string ReadRef(const std::string& revision) const;
  void WriteRef(const std::string& revision, const std::string& commit) const;

  bool Has(const std::string& commit, const std::string& file) const;
  std::vector<std::string> List(const std::string& commit) const;
  bool IsKnownAbsent(const std::string& commit, const std::string& file) const;
  void RecordAbsent(const std::string& commit, const std::string& file) const;

  // Empty if there is no record.
  std::vector<std::string> ReadListing(const std::string& commit) const;
  void WriteListing(const std::string& commit, const std::vector<std::string>& files) const;

  // Not yet locked.
  File OpenLock(const std::string& etag) const;
  // Makes a complete blob appear in the snapshot. The caller holds the blob's lock.
  void Link(const std::string& commit, const std::string& file, const std::string& etag) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace longhaul
