// The hub's protocol: ENDPOINT/OWNER/NAME/resolve/REVISION/FILE answers a HEAD with the file's
// commit, hash and size, and a GET with its bytes, often after a redirect to another host.
// ENDPOINT/api/models/OWNER/NAME/revision/REVISION gives the commit and its files, in JSON.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "io/file.h"
#include "io/hub/http.h"
#include "io/hub/options.h"
#include "io/notice.h"

namespace longhaul {

// `commit` and `etag` are safe in a path.
struct RemoteFile {
  bool exists = false;
  std::string commit;  // Empty only after a bare 404, which may as well mean a wrong endpoint.
  std::string etag;
  std::optional<int64_t> bytes;
};

// The commit and the files are safe in a path.
struct Listing {
  std::string commit;
  std::vector<std::string> files;
};

// Failures that may pass are retried. A model that is missing or closed to this user is kBadInput.
class HubClient {
 public:
  // Called many times a second while the client works or waits. May throw to cancel.
  using Tick = std::function<void()>;

  HubClient(HubOptions options, std::string repo, NoticeFn notice);

  // With `glance`, makes one attempt, and a short one.
  RemoteFile Lookup(const std::string& revision, const std::string& file, bool glance,
                    const Tick& tick);

  Listing List(const std::string& revision, const Tick& tick);

  // Appends to `partial` what it lacks of the file.
  void Download(const std::string& file, const RemoteFile& remote, File& partial, const Tick& tick);

 private:
  std::string Url(const std::string& revision, const std::string& file) const;
  RemoteFile LookupOnce(const std::string& revision, const std::string& file,
                        const HttpRequest& request);
  void DownloadOnce(const std::string& file, const RemoteFile& remote, File& partial,
                    const Tick& tick);
  HttpResponse Follow(HttpRequest request);
  void Retry(const std::string& file, const Tick& tick, const std::function<void()>& attempt,
             const std::function<int64_t()>& progress) const;
  [[noreturn]] void Reject(const HttpResponse& response, const std::string& revision,
                           const std::string& file) const;

  HubOptions options_;
  std::string repo_;
  NoticeFn notice_;
  std::string origin_;  // The only one that is sent the token.
  std::string token_;
  HttpClient http_;
};

}  // namespace longhaul
