#include "io/hub/client.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "io/hub/digest.h"
#include "io/json.h"
#include "io/printable.h"
#include "io/strings.h"

namespace longhaul {
namespace {

using std::chrono::milliseconds;

constexpr int kMaxRedirects = 10;
constexpr int64_t kMaxWaitSeconds = 300;  // The hub counts requests in windows of this length.
constexpr milliseconds kTickInterval{50};

std::optional<int64_t> ParseCount(std::string_view text) {
  const auto count = ParseNumber<int64_t>(text);
  return count >= 0 ? count : std::nullopt;
}

std::string ReadToken(const HubOptions& options) {
  std::string token = options.token;
  std::error_code ignored;
  if (token.empty() && std::filesystem::exists(options.token_file, ignored)) {
    token = ReadFile(options.token_file);
  }
  constexpr const char* kBlank = " \t\r\n";
  token.resize(token.find_last_not_of(kBlank) + 1);
  token.erase(0, token.find_first_not_of(kBlank));
  if (std::any_of(token.begin(), token.end(), [](unsigned char c) { return c < ' ' || c > '~'; })) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("the token in {} is not one line of plain text",
                            options.token.empty() ? options.token_file.string() : "HF_TOKEN"));
  }
  return token;
}

// W/"abc" and "abc" both give abc.
std::string BareEtag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  if (etag.size() >= 2 && etag.starts_with('"') && etag.ends_with('"')) {
    return etag.substr(1, etag.size() - 2);
  }
  return etag;
}

bool IsSafeFileName(std::string_view name) {
  return !name.empty() && name.size() <= 128 && !name.starts_with('.') && UrlEscape(name) == name;
}

bool IsSafePath(const std::string& path) {
  return Printable(path) == path && ("/" + path).find("/.") == std::string::npos &&
         ("/" + path + "/").find("//") == std::string::npos;
}

// The hub's own answer about a file in LFS is a redirect, and complete as it stands.
bool DescribesFile(const HttpResponse& response) {
  return response.headers.contains("x-repo-commit") && response.headers.contains("x-linked-etag") &&
         response.headers.contains("x-linked-size");
}

// The RateLimit header lists quotas, as in "api";r=0;t=55: r requests are left for t seconds. The
// hub sends it with every answer, so only a quota that has run out explains a refusal.
std::chrono::seconds WaitAskedFor(const HttpResponse& response) {
  int64_t wait = std::min(ParseCount(response.Header("retry-after")).value_or(0), kMaxWaitSeconds);
  std::string quotas = response.Header("ratelimit");
  std::erase(quotas, ' ');
  for (const std::string_view quota : SplitAt(quotas, ',')) {
    std::optional<int64_t> seconds;
    int64_t left = 0;
    for (const std::string_view field : SplitAt(quota, ';')) {
      if (field.starts_with("t=")) seconds = ParseCount(field.substr(2));
      if (field.starts_with("r=")) left = ParseCount(field.substr(2)).value_or(0);
    }
    if (response.status != 429 || !seconds || left > 0) continue;
    wait = std::max(wait, std::min(*seconds, kMaxWaitSeconds) + 1);  // It may be rounded down.
  }
  return std::chrono::seconds(wait);
}

void Sleep(milliseconds delay, const HubClient::Tick& tick) {
  for (; delay.count() > 0; delay -= kTickInterval) {
    tick();
    std::this_thread::sleep_for(std::min(delay, kTickInterval));
  }
}

}  // namespace

HubClient::HubClient(HubOptions options, std::string repo, NoticeFn notice)
    : options_(std::move(options)),
      repo_(std::move(repo)),
      notice_(std::move(notice)),
      origin_(UrlOrigin(options_.endpoint)),
      token_(ReadToken(options_)),
      http_(options_.ca_file, options_.ca_dir) {
  if (origin_.empty()) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("HF_ENDPOINT is '{}', and must be a URL that starts with https:// or "
                            "http://",
                            options_.endpoint));
  }
}

RemoteFile HubClient::Lookup(const std::string& revision, const std::string& file, bool glance,
                             const Tick& tick) {
  const HttpRequest request{
      .url = Url(revision, file),
      .stall_timeout = glance ? options_.glance_timeout : options_.lookup_timeout,
      .tick = tick};
  if (glance) return LookupOnce(revision, file, request);
  RemoteFile remote;
  Retry(
      file, tick, [&] { remote = LookupOnce(revision, file, request); }, [] { return 0; });
  return remote;
}

Listing HubClient::List(const std::string& revision, const Tick& tick) {
  const std::string what = "the list of files";
  std::string body;
  HttpRequest request{.url = fmt::format("{}/api/models/{}/revision/{}", options_.endpoint, repo_,
                                         UrlEscape(revision)),
                      .stall_timeout = options_.lookup_timeout,
                      .tick = tick};
  const Error strange(ErrorCode::kIo,
                      fmt::format("{} did not list the files of {} as a Hugging Face hub does\n"
                                  "  check HF_ENDPOINT and the proxy settings",
                                  options_.endpoint, repo_));
  request.on_body = [&](const HttpResponse& /*response*/, std::string_view piece) {
    if (std::ssize(body += piece) > kMostSettingsBytes) throw Error(strange);
  };
  const auto attempt = [&] {
    body.clear();
    const HttpResponse response = Follow(request);
    if (response.status != 200) Reject(response, revision, what);
  };
  Retry(what, tick, attempt, [] { return 0; });
  Listing listing;
  try {
    const nlohmann::json json = ParseUnorderedJson(body, what);
    listing.commit = json.at("sha");
    for (const nlohmann::json& sibling : json.at("siblings")) {
      if (const std::string file = sibling.at("rfilename"); IsSafePath(file))
        listing.files.push_back(file);
    }
  } catch (const std::exception&) {
    throw Error(strange);
  }
  if (!IsDigest(listing.commit, DigestKind::kGitSha1)) throw Error(strange);
  return listing;
}

void HubClient::Download(const std::string& file, const RemoteFile& remote, File& partial,
                         const Tick& tick) {
  Retry(
      file, tick, [&] { DownloadOnce(file, remote, partial, tick); },
      [&] { return partial.Size(); });
}

std::string HubClient::Url(const std::string& revision, const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", options_.endpoint, repo_, UrlEscape(revision),
                     UrlEscape(file, "/"));
}

RemoteFile HubClient::LookupOnce(const std::string& revision, const std::string& file,
                                 const HttpRequest& request) {
  const HttpResponse response = Follow(request);
  const std::string code = response.Header("x-error-code");
  const bool absent = response.status == 404 && (code.empty() || code == "EntryNotFound");
  if (!absent && response.status != 200 && response.redirect_url.empty()) {
    Reject(response, revision, file);
  }
  RemoteFile remote{.exists = !absent, .commit = response.Header("x-repo-commit")};
  if (absent && remote.commit.empty()) return remote;

  const auto reject_header = [&](std::string_view name, const std::string& value) {
    return Error(ErrorCode::kIo,
                 fmt::format("{} did not answer as a Hugging Face hub does: the {} of {} is '{}'\n"
                             "  check HF_ENDPOINT and the proxy settings",
                             options_.endpoint, name, file, Printable(value)));
  };
  if (!IsDigest(remote.commit, DigestKind::kGitSha1) ||
      (IsDigest(revision, DigestKind::kGitSha1) && remote.commit != revision)) {
    throw reject_header("commit", remote.commit);
  }
  if (absent) return remote;
  const auto linked_or = [&](const char* linked, const char* plain) {
    return response.Header(response.headers.contains(linked) ? linked : plain);
  };
  remote.etag = BareEtag(linked_or("x-linked-etag", "etag"));
  if (!IsSafeFileName(remote.etag)) throw reject_header("ETag", remote.etag);
  remote.bytes = ParseCount(linked_or("x-linked-size", "content-length"));
  return remote;
}

void HubClient::DownloadOnce(const std::string& file, const RemoteFile& remote, File& partial,
                             const Tick& tick) {
  if (remote.bytes && partial.Size() > *remote.bytes) partial.Truncate(0);
  int64_t offset = partial.Size();
  if (offset == remote.bytes) return;
  const auto start_over = [&](std::string_view reason) {
    partial.Truncate(0);
    return TransientError(fmt::format("the server sent {}", reason));
  };

  HttpRequest request{
      .url = Url(remote.commit, file), .stall_timeout = options_.download_timeout, .tick = tick};
  if (offset > 0) request.headers.push_back(fmt::format("Range: bytes={}-", offset));
  bool first_piece = true;
  request.on_body = [&](const HttpResponse& response, std::string_view piece) {
    if (std::exchange(first_piece, false)) {
      if (response.status != 206) {  // The server ignores ranges, and sends it all.
        partial.Truncate(offset = 0);
      } else if (!response.Header("content-range").starts_with(fmt::format("bytes {}-", offset))) {
        throw start_over("the wrong part of the file");
      }
    }
    if (remote.bytes && offset + std::ssize(piece) > *remote.bytes) {
      throw start_over("more bytes than it announced");
    }
    partial.WriteAt(offset, std::as_bytes(std::span(piece)));
    offset += std::ssize(piece);
  };

  const HttpResponse response = Follow(request);
  if (response.status == 416) throw start_over("no rest of the file");
  if (response.status / 100 != 2) Reject(response, remote.commit, file);
  if (offset < remote.bytes.value_or(0)) {
    throw TransientError(fmt::format("the server stopped at byte {} of {}", offset, *remote.bytes));
  }
}

// Returns the last response, with the hub's own headers from those before it.
HttpResponse HubClient::Follow(HttpRequest request) {
  std::map<std::string, std::string> hub_headers;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    HttpRequest hop = request;
    hop.headers.emplace_back("Accept-Encoding: identity");
    if (!token_.empty() && UrlOrigin(hop.url) == origin_) {
      hop.headers.push_back("Authorization: Bearer " + token_);
    }
    HttpResponse response = http_.Send(hop);
    for (const char* name : {"x-repo-commit", "x-linked-etag", "x-linked-size"}) {
      if (response.headers.contains(name)) hub_headers.emplace(name, response.Header(name));
    }
    for (const auto& [name, value] : hub_headers) response.headers[name] = value;
    if (response.redirect_url.empty() || (!request.on_body && DescribesFile(response))) {
      return response;
    }
    const std::string next = UrlOrigin(response.redirect_url);
    if (next.empty() || (origin_.starts_with("https:") && !next.starts_with("https:"))) {
      throw Error(ErrorCode::kIo, fmt::format("{} redirects to an address that is not secure",
                                              UrlOrigin(request.url)));
    }
    request.url = response.redirect_url;
  }
  throw Error(ErrorCode::kIo, fmt::format("{} redirects without end", options_.endpoint));
}

// A failure that left `progress` higher than ever before doesn't use up an attempt.
void HubClient::Retry(const std::string& file, const Tick& tick,
                      const std::function<void()>& attempt,
                      const std::function<int64_t()>& progress) const {
  int64_t furthest = progress();
  for (int failures = 0;; ++failures) {
    try {
      return attempt();
    } catch (const TransientError& error) {
      if (progress() > furthest) {
        furthest = progress();
        failures = 0;
      }
      if (failures + 1 >= options_.attempts) {
        throw Error(ErrorCode::kIo,
                    fmt::format("cannot download {} of {}: {}\n"
                                "  check the network and run again; what has arrived is kept",
                                file, repo_, error.what()));
      }
      if (const int64_t seconds = error.retry_after().count(); seconds > 0) {
        Notify(notice_, fmt::format("{}; trying {} again in {} s", error.what(), file, seconds));
      } else if (failures == 0) {
        Notify(notice_, fmt::format("{}; trying {} again", error.what(), file));
      }
      Sleep(
          std::max<milliseconds>(options_.first_retry_delay * (1 << failures), error.retry_after()),
          tick);
    }
  }
}

void HubClient::Reject(const HttpResponse& response, const std::string& revision,
                       const std::string& file) const {
  const int status = response.status;
  std::string answer = fmt::format("{} answered {}", options_.endpoint, status);
  if (const std::string said = response.Header("x-error-message"); !said.empty()) {
    answer += ": " + Printable(said);
  }
  if (status == 408 || status == 429 || status >= 500) {
    throw TransientError(answer, WaitAskedFor(response));
  }
  const std::string code = response.Header("x-error-code");
  const char* remedy = token_.empty() ? "set HF_TOKEN" : "check that your token may read it";
  if (code == "GatedRepo") {
    throw Error(ErrorCode::kBadInput, fmt::format("{0} is gated\n  accept its terms at {1}/{0}, "
                                                  "and {2}",
                                                  repo_, options_.endpoint, remedy));
  }
  if (code == "RevisionNotFound") {
    std::string message = fmt::format("{} has no revision {}", repo_, revision);
    if (IsDigest(revision, DigestKind::kGitSha1)) {
      message += fmt::format(
          "\n  if that commit is the cache's choice, delete the model's refs folder in {}",
          options_.cache_dir.string());
    }
    throw Error(ErrorCode::kBadInput, message);
  }
  // The hub doesn't tell a private model from a missing one.
  if (code == "RepoNotFound" || status == 401 || status == 403) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} is neither a folder nor a model that you can download ({})\n"
                            "  check the spelling; if the model is private, {}",
                            repo_, answer, remedy));
  }
  throw Error(ErrorCode::kIo, fmt::format("cannot download {} of {}: {}", file, repo_, answer));
}

}  // namespace longhaul
