// A mock hub with one small repository, an empty cache, and none of the hub's variables set.
#pragma once

#include <gmock/gmock.h>

#include <list>
#include <optional>

#include "io/hub/hub.h"
#include "tests/io/mock_hub.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/scoped_variable.h"

namespace longhaul::testing {

namespace fs = std::filesystem;

// The ETags are from `git hash-object` and `sha256sum`.
inline constexpr const char* kConfigEtag = "9e26dfeeb6e641a33dae4961196235bdb965b21b";
inline constexpr const char* kEmptyEtag = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";
inline constexpr const char* kWeightsEtag =
    "84d89877f0d4041efb6bf91a16f0248f2fd573e6af05c19f96bedb9f882f7882";
inline constexpr const char* kWeights = "0123456789";
inline constexpr const char* kWeightsFile = "model.safetensors";

class Hub : public ::testing::Test {
 protected:
  Hub() {
    for (const char* name :
         {"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_ENDPOINT", "HF_HUB_OFFLINE",
          "TRANSFORMERS_OFFLINE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH",
          "HF_HUB_DISABLE_IMPLICIT_TOKEN", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "http_proxy",
          "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY", "HF_HUB_ETAG_TIMEOUT",
          "HF_HUB_DOWNLOAD_TIMEOUT"}) {
      Set(name, nullptr);
    }
    mock_.files = {{"config.json", {kConfigEtag, "{}"}},
                   {"empty.txt", {kEmptyEtag, ""}},
                   {kWeightsFile, {kWeightsEtag, kWeights}}};
  }
  ~Hub() override {
    while (!variables_.empty()) variables_.pop_back();
  }

  void Set(const char* name, const char* value) { variables_.emplace_back(name, value); }

  std::unique_ptr<FileSource> Open(const std::string& id = "acme/tiny") {
    return OpenHubSource(HubId::Parse(id).value(), options_, callbacks_);
  }
  std::string Get(const std::string& file, const std::string& id = "acme/tiny") {
    const std::optional<fs::path> path = Open(id)->Find(file);
    return path ? Slurp(*path) : "absent";
  }
  auto Getting(const std::string& file, const std::string& id = "acme/tiny") {
    return [this, file, id] { Get(file, id); };
  }

  // Changes the replies that carry a file's bytes.
  void TamperWithDownloads(const std::function<void(MockReply&)>& change) {
    mock_.tamper = [change](const MockRequest& request, MockReply& reply) {
      if (request.method == "GET" && reply.status / 100 == 2) change(reply);
    };
  }
  void AlwaysReply(const MockReply& fixed) {
    mock_.tamper = [fixed](const MockRequest&, MockReply& reply) { reply = fixed; };
  }
  std::vector<std::string> RangesAsked() {
    std::vector<std::string> ranges;
    for (MockRequest& request : mock_.storage.TakeRequests()) {
      ranges.push_back(request.headers["Range"]);
    }
    return ranges;
  }

  // Gives the repository these files alone, and points the environment at it.
  void Publish(const std::vector<std::string>& names) {
    Set("HF_HOME", cache_.path().c_str());
    Set("HF_HUB_CACHE", cache_.path().c_str());
    Set("HF_ENDPOINT", mock_.hub.url().c_str());
    fs::remove_all(repo_);
    mock_.files.clear();
    for (const std::string& name : names) mock_.files[name] = {kConfigEtag, "{}"};
  }
  std::string Gguf(const std::string& name) {
    const std::vector<fs::path> parts = FindGguf(name, callbacks_);
    return parts.empty() ? "none" : parts.front().filename();
  }
  std::string GgufWithNoRequest(const std::string& name) {
    mock_.hub.TakeRequests();
    std::string found = Gguf(name);
    EXPECT_THAT(mock_.hub.TakeRequests(), ::testing::IsEmpty()) << name;
    return found;
  }

  std::list<ScopedVariable> variables_;
  TempDir cache_;
  MockHub mock_;
  const fs::path repo_ = cache_ / "models--acme--tiny";
  const fs::path snapshot_ = repo_ / "snapshots" / mock_.commit;
  const fs::path blob_ = repo_ / "blobs" / kWeightsEtag;
  std::vector<std::string> notices_;
  HubOptions options_{.endpoint = mock_.hub.url(),
                      .cache_dir = cache_.path(),
                      .attempts = 3,
                      .first_retry_delay = std::chrono::milliseconds(1)};
  FetchCallbacks callbacks_{[this](const std::string& text) { notices_.push_back(text); }};
};

}  // namespace longhaul::testing
