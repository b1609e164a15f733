#include "io/hub/hub.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <thread>
#include <utility>

#include "io/hub/client.h"
#include "io/hub/digest.h"
#include "io/hub/repo_cache.h"
#include "io/system.h"
#include "io/units.h"

namespace longhaul {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kProgressInterval{100};
constexpr const char* kConfigFile = "config.json";

bool IsWeights(const std::string& file) {
  return file.find(".safetensors") != std::string::npos || file.ends_with(".gguf");
}

class HubSource final : public FileSource {
 public:
  HubSource(HubId id, HubOptions options, FetchCallbacks callbacks)
      : id_(std::move(id)),
        options_(std::move(options)),
        callbacks_(std::move(callbacks)),
        cache_(options_.cache_dir, id_.repo),
        commit_(IsDigest(id_.revision, DigestKind::kGitSha1) ? id_.revision
                                                             : cache_.ReadRef(id_.revision)) {}

  std::optional<fs::path> Find(const std::string& file) override {
    if (!HasLocally(file)) {
      const RemoteFile remote = Lookup(file);
      if (!remote.exists) return std::nullopt;
      Fetch(file, remote);
    }
    return cache_.SnapshotPath(commit_, file);
  }

  bool Has(const std::string& file) override { return HasLocally(file) || Lookup(file).exists; }

  bool HasLocally(const std::string& file) override {
    return !commit_.empty() && cache_.Has(commit_, file);
  }

  std::vector<std::string> List(bool locally) override {
    if (locally) return commit_.empty() ? std::vector<std::string>{} : cache_.List(commit_);
    const std::string what = "the list of files";
    Listing listing = Client(what).List(revision(), [&] { Tick(what, 0, 0); });
    Adopt(listing.commit);
    try {
      if (listing.files != ListedBefore()) cache_.WriteListing(commit_, listing.files);
    } catch (const Error& error) {
      Notify(callbacks_.notice,
             fmt::format("{}; the hub will be asked for {} again", error.what(), what));
    }
    return std::move(listing.files);
  }

  std::vector<std::string> ListedBefore() override {
    return commit_.empty() ? std::vector<std::string>{} : cache_.ReadListing(commit_);
  }

 private:
  const std::string& revision() const { return commit_.empty() ? id_.revision : commit_; }

  void Adopt(const std::string& commit) {
    if (!commit_.empty()) return;
    cache_.WriteRef(id_.revision, commit);
    commit_ = commit;
  }

  RemoteFile Lookup(const std::string& file) {
    if (!commit_.empty() && cache_.IsKnownAbsent(commit_, file)) return {};
    // Another program may have cached the model with no record of the files that it lacks. Such a
    // model must still start when the hub can't be asked.
    if (IsWeights(file) || !(HasLocally(kSingleWeightsFile) || HasLocally(kWeightsIndexFile))) {
      return AskHub(file, false);
    }
    try {
      if (why_unreachable_.empty()) return AskHub(file, true);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kCancelled) throw;
      why_unreachable_ = error.what();
      why_unreachable_ = why_unreachable_.substr(0, why_unreachable_.find('\n'));
    }
    Notify(callbacks_.notice,
           fmt::format("assuming that {} has no {} ({})", id_.repo, file,
                       options_.offline ? "HF_HUB_OFFLINE is set" : why_unreachable_));
    return {};
  }

  HubClient& Client(const std::string& file) {
    if (options_.offline) {
      throw Error(ErrorCode::kBadInput,
                  fmt::format("{} of {} is not in {}, and HF_HUB_OFFLINE is set\n"
                              "  unset it to download the model",
                              file, id_.repo, options_.cache_dir.string()));
    }
    if (!client_) client_.emplace(options_, id_.repo, callbacks_.notice);
    last_progress_ = Clock::now();
    return *client_;
  }

  RemoteFile AskHub(const std::string& file, bool glance) {
    const auto tick = [&] { Tick(file, 0, 0); };
    RemoteFile remote = Client(file).Lookup(revision(), file, glance, tick);

    // Some mirrors send a bare 404. It means an absent file only if they do serve this model.
    const bool is_bare = remote.commit.empty();
    if (is_bare) {
      remote.commit = client_->Lookup(revision(), kConfigFile, glance, tick).commit;
      if (remote.commit.empty()) {
        throw Error(ErrorCode::kBadInput,
                    fmt::format("{} is neither a folder nor a model with a {} at {} (revision {})",
                                id_.repo, kConfigFile, options_.endpoint, revision()));
      }
    }
    Adopt(remote.commit);
    // The record is shared and lasts for good, and a mirror may merely withhold large files.
    if (!remote.exists && !(is_bare && IsWeights(file))) RecordAbsent(file);
    return remote;
  }

  void RecordAbsent(const std::string& file) {
    try {
      cache_.RecordAbsent(commit_, file);
    } catch (const Error& error) {
      Notify(callbacks_.notice,
             fmt::format("{}; the hub will be asked about {} again", error.what(), file));
    }
  }

  void Fetch(const std::string& file, const RemoteFile& remote) {
    const int64_t total = remote.bytes.value_or(0);
    File lock = cache_.OpenLock(remote.etag);
    for (bool first = true; !lock.TryLock(); first = false) {
      if (first)
        Notify(callbacks_.notice,
               fmt::format("waiting for another process that is downloading {}", file));
      Tick(file, 0, total);
      std::this_thread::sleep_for(kProgressInterval / 2);
    }
    if (!HasLocally(file)) {
      // Another commit may have left the blob, or the user may have deleted a damaged file's link.
      const fs::path blob = cache_.BlobPath(remote.etag);
      std::error_code ignored;
      if (!fs::exists(blob, ignored) ||
          !IsIntact(File::OpenToRead(blob), remote, [&] { Tick(file, 0, total); })) {
        DownloadBlob(file, remote, blob);
      }
      cache_.Link(commit_, file, remote.etag);
    }
    const int64_t bytes = File::OpenToRead(cache_.SnapshotPath(commit_, file)).Size();
    if (callbacks_.progress) callbacks_.progress(file, bytes, bytes);
  }

  void DownloadBlob(const std::string& file, const RemoteFile& remote, const fs::path& blob) {
    const int64_t total = remote.bytes.value_or(0);
    CreateDirectories(blob.parent_path());
    File partial = File::OpenToUpdate(blob.string() + ".incomplete", File::kSharedMode);
    if (const int64_t free = FreeDiskBytes(blob); total - partial.Size() > free) {
      throw Error(ErrorCode::kDoesNotFit,
                  fmt::format("{} of {} needs {} in {}, and {} are free\n"
                              "  make room, or set HF_HUB_CACHE to a folder on another disk",
                              file, id_.repo, FormatBytes(total - partial.Size()),
                              options_.cache_dir.string(), FormatBytes(free)));
    }
    // The last byte is reported only once the file has been verified.
    const auto tick = [&] {
      Tick(file, total > 0 ? std::min(partial.Size(), total - 1) : partial.Size(), total);
    };
    for (bool first = true;; first = false) {
      client_->Download(file, remote, partial, tick);
      if (IsIntact(partial, remote, tick)) break;
      partial.Truncate(0);
      const std::string fault = fmt::format("{} of {} does not match its checksum", file, id_.repo);
      if (!first) throw Error(ErrorCode::kIo, fault + ", after two downloads");
      Notify(callbacks_.notice, fault + "; downloading it again");
    }
    partial.Sync();
    if (std::rename(partial.path().c_str(), blob.c_str()) != 0) {
      throw FileError(errno, "create", blob);
    }
  }

  bool IsIntact(const File& local, const RemoteFile& remote, const HubClient::Tick& tick) const {
    if (remote.bytes && local.Size() != *remote.bytes) return false;
    for (const DigestKind kind : {DigestKind::kSha256, DigestKind::kGitSha1}) {
      if (IsDigest(remote.etag, kind)) return DigestFile(local, kind, tick) == remote.etag;
    }
    Notify(callbacks_.notice,
           fmt::format("{} gives no checksums, so files are not verified", options_.endpoint));
    return true;
  }

  void Tick(const std::string& file, int64_t done, int64_t total) {
    if (!callbacks_.progress || Clock::now() - last_progress_ < kProgressInterval) return;
    last_progress_ = Clock::now();
    callbacks_.progress(file, done, total);
  }

  HubId id_;
  HubOptions options_;
  FetchCallbacks callbacks_;
  RepoCache cache_;
  std::string commit_;  // Empty until known, and then fixed.
  std::optional<HubClient> client_;
  std::string why_unreachable_;
  Clock::time_point last_progress_;
};

}  // namespace

std::unique_ptr<FileSource> OpenHubSource(HubId id, HubOptions options, FetchCallbacks callbacks) {
  return std::make_unique<HubSource>(std::move(id), std::move(options), std::move(callbacks));
}

}  // namespace longhaul
