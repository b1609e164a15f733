#include "io/hub/hub.h"

#include <gmock/gmock.h>

#include <list>
#include <optional>

#include "tests/io/mock_hub.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/scoped_variable.h"

namespace longhaul::testing {
namespace {

namespace fs = std::filesystem;
using std::chrono::milliseconds;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// The ETags are from `git hash-object` and `sha256sum`.
constexpr const char* kConfigEtag = "9e26dfeeb6e641a33dae4961196235bdb965b21b";
constexpr const char* kEmptyEtag = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";
constexpr const char* kWeightsEtag =
    "84d89877f0d4041efb6bf91a16f0248f2fd573e6af05c19f96bedb9f882f7882";
constexpr const char* kWeights = "0123456789";
constexpr const char* kWeightsFile = "model.safetensors";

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
    EXPECT_THAT(mock_.hub.TakeRequests(), IsEmpty()) << name;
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
                      .first_retry_delay = milliseconds(1)};
  FetchCallbacks callbacks_{[this](const std::string& text) { notices_.push_back(text); }};
};

TEST_F(Hub, FillsTheStandardCacheAndThenNeedsNoNetwork) {
  for (const bool is_mirror : {false, true}) {
    fs::remove_all(repo_);
    mock_.is_mirror = is_mirror;
    for (const bool is_cached : {false, true}) {
      EXPECT_EQ(Get("chat_template.jinja"), "absent");
      EXPECT_EQ(Get("config.json"), "{}");
      EXPECT_EQ(Get("empty.txt"), "");
      EXPECT_EQ(Get(kWeightsFile), kWeights);
      EXPECT_EQ(mock_.hub.TakeRequests().empty(), is_cached);
    }
    EXPECT_EQ(Slurp(repo_ / "refs/main"), mock_.commit);
    EXPECT_EQ(fs::read_symlink(snapshot_ / kWeightsFile), fs::path("../../blobs") / kWeightsEtag);
    EXPECT_TRUE(fs::exists(repo_ / ".no_exist" / mock_.commit / "chat_template.jinja"));
  }
  EXPECT_THAT(notices_, IsEmpty());
}

TEST_F(Hub, ATagDownloadsThePartsOfOneGgufModelAndThenNeedsNoNetwork) {
  Set("HF_HOME", cache_.path().c_str());
  Set("HF_HUB_CACHE", cache_.path().c_str());
  Set("HF_ENDPOINT", mock_.hub.url().c_str());
  const auto finding = [&](const std::string& tag) {
    return [this, tag] { return FindGguf("acme/tiny:" + tag, callbacks_); };
  };
  EXPECT_THAT(finding("Q8_0"), Fails(ErrorCode::kBadInput, "has no GGUF files"));
  mock_.files = {{"t-Q4_K_M-00001-of-00002.gguf", {kWeightsEtag, kWeights}},
                 {"t-Q4_K_M-00002-of-00002.gguf", {kConfigEtag, "{}"}},
                 {"t-Q8_0.gguf", {kEmptyEtag, ""}},
                 {"../t-Q5_0.gguf", {kEmptyEtag, ""}}};
  EXPECT_THAT(finding("Q5_0"), Fails(ErrorCode::kBadInput, "no file for Q5_0", "t-Q8_0.gguf"));
  for (const bool is_cached : {false, true}) {
    EXPECT_THAT(finding("q4_k_m")(),
                ::testing::ElementsAre(snapshot_ / "t-Q4_K_M-00001-of-00002.gguf",
                                       snapshot_ / "t-Q4_K_M-00002-of-00002.gguf"));
    EXPECT_EQ(mock_.hub.TakeRequests().empty(), is_cached);
  }
  EXPECT_FALSE(fs::exists(snapshot_ / "t-Q8_0.gguf"));
  AlwaysReply({.body = "<html>"});
  EXPECT_THAT(finding("Q8_0"), Fails(ErrorCode::kIo, "did not list the files"));
  Set("HF_HUB_OFFLINE", "1");
  EXPECT_THAT(finding("Q8_0"), Fails(ErrorCode::kBadInput, "HF_HUB_OFFLINE"));
}

TEST_F(Hub, ACachedFileWithTheTagInsideItsNameStandsInOnlyOfflineAndWithANotice) {
  Set("HF_HOME", cache_.path().c_str());
  Set("HF_ENDPOINT", mock_.hub.url().c_str());
  mock_.files = {{"t-Q8_0.gguf", {kEmptyEtag, ""}}, {"t-Q8_0-f16.gguf", {kConfigEtag, "{}"}}};
  const auto found = [&](const std::string& tag) {
    return FindGguf("acme/tiny:" + tag, callbacks_).at(0).filename();
  };
  EXPECT_EQ(found("Q8_0-f16"), "t-Q8_0-f16.gguf");
  Set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(found("Q8_0"), "t-Q8_0-f16.gguf");
  EXPECT_THAT(notices_, ::testing::ElementsAre(::testing::HasSubstr("using t-Q8_0-f16.gguf")));
  Set("HF_HUB_OFFLINE", "0");
  EXPECT_EQ(found("Q8_0"), "t-Q8_0.gguf");
}

TEST_F(Hub, ATagMeansThePlainFileWhateverIsCached) {
  const std::vector<std::string> files = {"t-Q4_K_M.gguf", "t-UD-Q4_K_M.gguf", "t-UD-Q4_K_XL.gguf"};
  Publish(files);
  EXPECT_EQ(Gguf("acme/tiny:Q4_K_M"), "t-Q4_K_M.gguf");
  Publish(files);
  EXPECT_EQ(Gguf("acme/tiny:UD-Q4_K_M"), "t-UD-Q4_K_M.gguf");
  EXPECT_EQ(Gguf("acme/tiny:Q4_K_M"), "t-Q4_K_M.gguf");

  Publish(files);  // As another program leaves the cache.
  cache_.Write(repo_ / "refs/main", mock_.commit);
  cache_.Write(snapshot_ / "t-UD-Q4_K_M.gguf", "{}");
  EXPECT_EQ(GgufWithNoRequest("acme/tiny:UD-Q4_K_M"), "t-UD-Q4_K_M.gguf");
  EXPECT_EQ(Gguf("acme/tiny:Q4_K_M"), "t-Q4_K_M.gguf");

  EXPECT_EQ(Gguf("acme/tiny:Q4_K_XL"), "t-UD-Q4_K_XL.gguf");
  EXPECT_EQ(GgufWithNoRequest("acme/tiny:Q4_K_XL"), "t-UD-Q4_K_XL.gguf");
  EXPECT_THAT(notices_, IsEmpty());
}

TEST_F(Hub, ATagOfTwoModelsIsRefusedThoughOneIsCached) {
  Publish({"t-1B-Q8_0.gguf", "t-3B-Q8_0.gguf"});
  EXPECT_EQ(Gguf("acme/tiny:1B-Q8_0"), "t-1B-Q8_0.gguf");
  EXPECT_THAT([&] { Gguf("acme/tiny:Q8_0"); }, Fails(ErrorCode::kBadInput, "t-3B-Q8_0.gguf"));
}

TEST_F(Hub, WithNoTagARepositoryOfGgufFilesGivesItsOnlyModelOrQ4KM) {
  for (const bool is_mirror : {false, true}) {
    mock_.is_mirror = is_mirror;
    Publish({"t-Q8_0.gguf", "mmproj-t-F16.gguf", "README.md"});
    EXPECT_EQ(Gguf("acme/tiny"), "t-Q8_0.gguf");
    EXPECT_EQ(GgufWithNoRequest("acme/tiny"), "t-Q8_0.gguf");

    Publish({"config.json", "t-Q8_0.gguf", "t-Q4_K_M.gguf", "t-UD-Q4_K_M.gguf"});
    EXPECT_EQ(Gguf("acme/tiny"), "t-Q4_K_M.gguf");
    EXPECT_EQ(GgufWithNoRequest("acme/tiny"), "t-Q4_K_M.gguf");

    Publish({"t-Q8_0.gguf", "t-Q5_0.gguf"});
    EXPECT_EQ(Gguf("acme/tiny:Q8_0"), "t-Q8_0.gguf");
    EXPECT_THAT([&] { Gguf("acme/tiny"); },
                Fails(ErrorCode::kBadInput, "acme/tiny:", "t-Q5_0.gguf, t-Q8_0.gguf"));
  }
  EXPECT_THAT(notices_, IsEmpty());
}

TEST_F(Hub, WithNoTagAndOfflineACachedGgufFileStandsInWithANotice) {
  Publish({});
  Set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(GgufWithNoRequest("acme/tiny"), "none");
  cache_.Write(repo_ / "refs/main", mock_.commit);
  cache_.Write(snapshot_ / "t-Q8_0.gguf", "{}");
  EXPECT_EQ(GgufWithNoRequest("acme/tiny"), "t-Q8_0.gguf");
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("using t-Q8_0.gguf")));
}

TEST_F(Hub, WithNoTagSafetensorsGoBeforeGgufFiles) {
  Publish({"config.json", "tokenizer.json", kWeightsFile, "t-Q4_K_M.gguf"});
  EXPECT_EQ(Gguf("acme/tiny"), "none");
  for (const MockRequest& request : mock_.hub.TakeRequests()) EXPECT_EQ(request.method, "HEAD");
  Get("config.json");
  Get("tokenizer.json");
  EXPECT_EQ(GgufWithNoRequest("acme/tiny"), "none");
  EXPECT_EQ(Gguf("acme/tiny:Q4_K_M"), "t-Q4_K_M.gguf");
  EXPECT_EQ(GgufWithNoRequest("acme/tiny"), "none");
}

TEST_F(Hub, AnIdMayStartWithTheHubsName) {
  Publish({"t-Q8_0.gguf", "t-Q4_K_M.gguf"});
  for (const std::string host : {"hf.co/", "huggingface.co/", "https://huggingface.co/"}) {
    EXPECT_EQ(Gguf(host + "acme/tiny:Q8_0"), "t-Q8_0.gguf");
    EXPECT_EQ(Gguf(host + "acme/tiny"), "t-Q4_K_M.gguf");
  }
  EXPECT_FALSE(HubId::Parse("example.org/acme/tiny").has_value());
}

TEST_F(Hub, AnIdDownloadsOnlyWhatIsAskedFor) {
  Set("HF_HOME", cache_.path().c_str());
  Set("HF_ENDPOINT", (mock_.hub.url() + "/").c_str());
  const auto model = OpenModelFiles("acme/tiny", {});
  EXPECT_THAT(mock_.hub.TakeRequests(), IsEmpty());
  EXPECT_EQ(model->Find("config.json"),
            cache_ / "hub/models--acme--tiny/snapshots" / mock_.commit / "config.json");

  mock_.files["pytorch_model.bin"] = mock_.files.extract(kWeightsFile).mapped();
  EXPECT_THAT([&] { model->Tensor("a"); }, Fails(ErrorCode::kBadInput, "pytorch_model.bin"));
  EXPECT_THAT(mock_.storage.TakeRequests(), IsEmpty());
}

TEST_F(Hub, AllFilesComeFromTheFirstCommit) {
  const auto model = Open();
  model->Find("config.json");
  mock_.commit = std::string(40, 'b');
  EXPECT_EQ(model->Find(kWeightsFile), snapshot_ / kWeightsFile);
  EXPECT_EQ(Open()->Find("empty.txt"), snapshot_ / "empty.txt");
}

TEST_F(Hub, ACachedCommitThatTheHubHasDroppedGetsARemedy) {
  cache_.Write(repo_ / "refs/main", mock_.commit);
  AlwaysReply({404, {{"X-Error-Code", "RevisionNotFound"}}});
  EXPECT_THAT(Getting(kWeightsFile), Fails(ErrorCode::kBadInput, mock_.commit, "refs folder"));
}

TEST_F(Hub, RevisionsShareBlobs) {
  EXPECT_EQ(Get(kWeightsFile, "acme/tiny@refs/pr/1"), kWeights);
  EXPECT_EQ(Slurp(repo_ / "refs/refs/pr/1"), mock_.commit);
  const std::string other(40, 'c');
  EXPECT_EQ(Open("acme/tiny@" + other)->Find(kWeightsFile),
            repo_ / "snapshots" / other / kWeightsFile);
  EXPECT_EQ(mock_.storage.TakeRequests().size(), 1U);
}

TEST_F(Hub, AListingLeftByHuggingfaceHubAnswersForAbsentFiles) {
  cache_.Write(repo_ / "refs/main", mock_.commit);
  cache_.Write(repo_ / "trees" / (mock_.commit + ".json"),
               R"({"format_version": 1, "files": {"config.json": {"size": 2}}})");
  EXPECT_EQ(Get("chat_template.jinja"), "absent");
  EXPECT_THAT(mock_.hub.TakeRequests(), IsEmpty());
  EXPECT_EQ(Get("config.json"), "{}");
}

TEST_F(Hub, ACachedModelStartsWhenTheHubHangs) {
  Get(kWeightsFile);
  mock_.hub.TakeRequests();
  AlwaysReply({.silent = true});
  options_.glance_timeout = milliseconds(50);
  const auto model = Open();
  EXPECT_EQ(model->Find("chat_template.jinja"), std::nullopt);
  EXPECT_EQ(model->Find("generation_config.json"), std::nullopt);
  EXPECT_LE(mock_.hub.TakeRequests().size(), 1U);
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("no chat_template.jinja"), HasSubstr("silent")));
  EXPECT_FALSE(fs::exists(repo_ / ".no_exist"));
}

TEST_F(Hub, OfflineUsesTheCacheAlone) {
  options_.offline = true;
  EXPECT_THAT(Getting("config.json"), Fails(ErrorCode::kBadInput, "acme/tiny", "HF_HUB_OFFLINE"));
  cache_.Write(repo_ / "refs/main", mock_.commit);
  cache_.Write(snapshot_ / kWeightsIndexFile, "index");
  EXPECT_EQ(Get(kWeightsIndexFile), "index");
  EXPECT_EQ(Get("chat_template.jinja"), "absent");
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("HF_HUB_OFFLINE")));
  EXPECT_THAT(Getting("model-1.safetensors"), Fails(ErrorCode::kBadInput, "model-1.safetensors"));
  EXPECT_THAT(mock_.hub.TakeRequests(), IsEmpty());
}

TEST_F(Hub, DroppedConnectionsResumeForAsLongAsTheyMakeProgress) {
  TamperWithDownloads([](MockReply& reply) { reply.sent_bytes = 2; });
  EXPECT_EQ(Get(kWeightsFile), kWeights);
  EXPECT_THAT(RangesAsked(), ElementsAre("", "bytes=2-", "bytes=4-", "bytes=6-", "bytes=8-"));
}

TEST_F(Hub, AStalledDownloadCanBeCancelledAndTheNextRunResumes) {
  TamperWithDownloads([](MockReply& reply) {
    reply.stall = reply.status == 200;
    if (reply.stall) reply.sent_bytes = 4;
  });
  std::pair<int64_t, int64_t> last;
  callbacks_.progress = [&](std::string_view, int64_t done, int64_t total) {
    if (done == 4 && last.first != 4) {
      last = {done, total};
      throw Error(ErrorCode::kCancelled, "stop");
    }
    if (total > 0 && done >= 4) last = {done, total};
  };
  EXPECT_THAT(Getting(kWeightsFile), Fails(ErrorCode::kCancelled, "stop"));
  EXPECT_FALSE(fs::exists(snapshot_ / kWeightsFile));
  EXPECT_EQ(Get(kWeightsFile), kWeights);
  EXPECT_THAT(RangesAsked(), ElementsAre("", "bytes=4-"));
  EXPECT_THAT(last, ::testing::Pair(10, 10));
}

TEST_F(Hub, AServerThatIgnoresRangesStillGivesTheRightBytes) {
  cache_.Write(blob_.string() + ".incomplete", "0123");
  TamperWithDownloads([](MockReply& reply) { reply = {.body = kWeights}; });
  EXPECT_EQ(Get(kWeightsFile), kWeights);
  EXPECT_THAT(notices_, IsEmpty());
}

TEST_F(Hub, DamageInTheCacheIsFoundAndMended) {
  cache_.Write(blob_.string() + ".incomplete", "xxxx");
  EXPECT_EQ(Get(kWeightsFile), kWeights);
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("checksum")));
  fs::remove(blob_);
  EXPECT_EQ(Get(kWeightsFile), kWeights);
  cache_.Write(blob_, "012345678x");
  fs::remove(snapshot_ / kWeightsFile);
  cache_.Write(repo_ / "refs/main", "../..");
  EXPECT_EQ(Get(kWeightsFile), kWeights);
}

TEST_F(Hub, WrongBytesNeverEnterTheCache) {
  TamperWithDownloads([](MockReply& reply) { reply.body[0] ^= 1; });
  EXPECT_THAT(Getting("config.json"), Fails(ErrorCode::kIo, "config.json", "checksum"));
  EXPECT_THAT(Getting(kWeightsFile), Fails(ErrorCode::kIo, kWeightsFile, "checksum"));
  TamperWithDownloads([](MockReply& reply) { reply.body += "more"; });
  EXPECT_THAT(Getting(kWeightsFile), Fails(ErrorCode::kIo, "more bytes"));
  EXPECT_FALSE(fs::exists(blob_));
  EXPECT_FALSE(fs::exists(snapshot_));
}

TEST_F(Hub, AMirrorWithoutChecksumsGetsANotice) {
  mock_.files["config.json"].etag = "5f3a-2";
  EXPECT_EQ(Get("config.json"), "{}");
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("not verified")));
}

TEST_F(Hub, ABusyServerIsRetriedButNotForEver) {
  mock_.tamper = [count = 0](const MockRequest&, MockReply& reply) mutable {
    if (++count <= 2) reply = {count == 1 ? 503 : 429};
  };
  EXPECT_EQ(Get("config.json"), "{}");
  mock_.hub.TakeRequests();
  AlwaysReply({500});
  EXPECT_THAT(Getting(kWeightsFile), Fails(ErrorCode::kIo, kWeightsFile, "500"));
  EXPECT_EQ(mock_.hub.TakeRequests().size(), 3U);
}

TEST_F(Hub, ARateLimitIsWaitedOut) {
  using Clock = std::chrono::steady_clock;
  mock_.tamper = [until = Clock::now() + milliseconds(900)](const MockRequest&, MockReply& reply) {
    if (Clock::now() < until) reply = {429, {{"RateLimit", R"("api";r=0;t=1)"}}};
  };
  EXPECT_EQ(Get("config.json"), "{}");
}

TEST_F(Hub, TheWaitIsThatOfTheLimitWhichRanOutAndIsToldAndCanBeCancelled) {
  callbacks_.progress = [&](std::string_view, int64_t, int64_t) {
    if (!notices_.empty()) throw Error(ErrorCode::kCancelled, "stop");
  };
  for (const auto& [limits, wait] : {std::pair(R"("api";r=0;t=280)", "in 281 s"),
                                     {R"("day";r=9;t=200, "burst"; t=20; r=0)", "in 21 s"},
                                     {R"("api";r=0;t=9223372036854775807)", "in 301 s"}}) {
    notices_.clear();
    AlwaysReply({429, {{"RateLimit", limits}}});
    EXPECT_THAT(Getting("config.json"), Fails(ErrorCode::kCancelled, "stop"));
    EXPECT_THAT(notices_, ElementsAre(HasSubstr(wait)));
  }
}

TEST_F(Hub, WaitsForAnotherProcessAndUsesItsDownload) {
  const fs::path lock_path =
      cache_.Write(".locks/models--acme--tiny/" + std::string(kWeightsEtag) + ".lock", "");
  std::optional<File> other = File::OpenToUpdate(lock_path);
  ASSERT_TRUE(other->TryLock());
  callbacks_.progress = [&](std::string_view, int64_t, int64_t) {
    if (notices_.empty()) return;
    cache_.Write(blob_, kWeights);
    other.reset();
  };
  EXPECT_EQ(Get(kWeightsFile), kWeights);
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("another process")));
  EXPECT_THAT(mock_.storage.TakeRequests(), IsEmpty());
}

TEST_F(Hub, AFileLargerThanTheDiskIsRefusedAtTheStart) {
  mock_.tamper = [](const MockRequest&, MockReply& reply) {
    reply.headers["X-Linked-Size"] = std::to_string(int64_t{1} << 62);
  };
  EXPECT_THAT(Getting(kWeightsFile), Fails(ErrorCode::kDoesNotFit, "4.0 EiB", "HF_HUB_CACHE"));
}

TEST_F(Hub, TheTokenGoesToTheHubAndNotWhereItRedirects) {
  options_.token_file = cache_.Write("token", "hf_test\n");
  EXPECT_EQ(Get(kWeightsFile), kWeights);
  for (MockRequest& request : mock_.hub.TakeRequests()) {
    EXPECT_EQ(request.headers["Authorization"], "Bearer hf_test");
  }
  const std::vector<MockRequest> elsewhere = mock_.storage.TakeRequests();
  ASSERT_EQ(elsewhere.size(), 1U);
  EXPECT_FALSE(elsewhere[0].headers.contains("Authorization"));

  options_.token = "two\nlines";
  EXPECT_THAT(Getting("other.safetensors"), Fails(ErrorCode::kBadInput, "HF_TOKEN"));
}

TEST_F(Hub, RefusalsSayWhatToDoAndLeaveNoTrace) {
  constexpr ErrorCode kBad = ErrorCode::kBadInput;
  EXPECT_THAT(Getting("config.json", "acme/typo"), Fails(kBad, "acme/typo", "spelling"));
  EXPECT_THAT(Getting("config.json", "acme/tiny@v9"), Fails(kBad, "no revision v9"));
  mock_.is_mirror = true;
  EXPECT_THAT(Getting("tokenizer.json", "acme/typo"), Fails(kBad, "acme/typo", mock_.hub.url()));
  AlwaysReply({401, {{"X-Error-Code", "GatedRepo"}}});
  EXPECT_THAT(Getting("config.json"), Fails(kBad, "gated", "/acme/tiny", "HF_TOKEN"));
  AlwaysReply({.body = "<html>Sign in to this network</html>"});
  EXPECT_THAT(Getting("config.json"), Fails(ErrorCode::kIo, "HF_ENDPOINT"));
  AlwaysReply({302, {{"Location", "/again"}}});
  EXPECT_THAT(Getting("config.json"), Fails(ErrorCode::kIo, "redirects without end"));
  AlwaysReply({302, {{"Location", "file://" + (cache_ / "local").string()}}});
  EXPECT_THAT(Getting("config.json"), Fails(ErrorCode::kIo, "not secure"));
  options_.endpoint.erase(0, std::string("http://").size());
  EXPECT_THAT(Getting("config.json"), Fails(kBad, "HF_ENDPOINT", "https://"));
  EXPECT_TRUE(fs::is_empty(cache_.path()));
}

TEST_F(Hub, NamesFromTheServerCannotLeaveTheCache) {
  for (const char* header : {"X-Repo-Commit", "X-Linked-Etag"}) {
    for (const char* value : {"../../out", "..", "a/b"}) {
      mock_.tamper = [=](const MockRequest&, MockReply& reply) { reply.headers[header] = value; };
      EXPECT_THAT(Getting(kWeightsFile), Fails(ErrorCode::kIo, value));
    }
  }
  EXPECT_TRUE(fs::is_empty(cache_.path()));
}

TEST_F(Hub, GoesThroughTheProxy) {
  MockServer proxy([](const MockRequest&) { return MockReply{407}; });
  Set("http_proxy", proxy.url().c_str());
  EXPECT_THAT(Getting("config.json"), Fails(ErrorCode::kIo, "407"));
  EXPECT_THAT(proxy.TakeRequests(),
              Contains(::testing::Field(&MockRequest::target, HasSubstr(mock_.hub.url()))));
  Set("no_proxy", "127.0.0.1");
  EXPECT_EQ(Get("config.json"), "{}");
}

TEST_F(Hub, OnlyWellFormedIdsAreIds) {
  EXPECT_EQ(HubId::Parse("Qwen/Qwen2.5-7B_x").value().revision, "main");
  for (const char* text : {"tiny", "./tiny", "../tiny", "/tiny", "a/", "a/b/c", "a--b/c", "a/b c",
                           "a/b@", "a/b@../x", "a/b@/x"}) {
    EXPECT_FALSE(HubId::Parse(text).has_value()) << text;
  }
}

TEST_F(Hub, VariablesInPathsAreExpanded) {
  Set("HOME", "/home/reader");
  Set("DISK", "/mnt");
  Set("PRICE", "$DISK");
  Set("UNSET", nullptr);
  Set("XDG_CACHE_HOME", "$DISK/xdg");
  EXPECT_EQ(HubOptions::FromEnvironment().cache_dir, "/mnt/xdg/huggingface/hub");
  Set("HF_HOME", "${DISK}2/hf");
  EXPECT_EQ(HubOptions::FromEnvironment().token_file, "/mnt2/hf/token");
  Set("HF_TOKEN_PATH", "$HOME/token");
  EXPECT_EQ(HubOptions::FromEnvironment().token_file, "/home/reader/token");
  // What os.path.expandvars(os.path.expanduser(text)) gives.
  for (const char* name : {"HUGGINGFACE_HUB_CACHE", "HF_HUB_CACHE"}) {
    for (const auto& [text, path] : {std::pair("$DISK/x", "/mnt/x"),
                                     {"~/a$DISK-b", "/home/reader/a/mnt-b"},
                                     {"/$UNSET/${UNSET}/$DISK_2", "/$UNSET/${UNSET}/$DISK_2"},
                                     {"/$PRICE/$$DISK/${}/$", "/$DISK/$/mnt/${}/$"},
                                     {"/${DISK$DISK", "/${DISK/mnt"}}) {
      Set(name, text);
      EXPECT_EQ(HubOptions::FromEnvironment().cache_dir, path) << name;
    }
  }
}

TEST_F(Hub, TheMoreSpecificVariableWins) {
  Set("XDG_CACHE_HOME", "/xdg");
  EXPECT_EQ(HubOptions::FromEnvironment().cache_dir, "/xdg/huggingface/hub");
  Set("HOME", "/home/reader");
  Set("HF_HOME", "~/hf");
  Set("SSL_CERT_FILE", "/ssl.pem");
  EXPECT_EQ(HubOptions::FromEnvironment().cache_dir, "/home/reader/hf/hub");
  EXPECT_EQ(HubOptions::FromEnvironment().ca_file, "/ssl.pem");

  Set("HF_HUB_CACHE", "/models");
  Set("HF_HUB_OFFLINE", "Yes");
  Set("HF_TOKEN", "hf_test");
  Set("REQUESTS_CA_BUNDLE", "/requests.pem");
  Set("SSL_CERT_DIR", "/certs");
  Set("HF_HUB_DOWNLOAD_TIMEOUT", "7");
  const HubOptions options = HubOptions::FromEnvironment();
  EXPECT_EQ(options.cache_dir, "/models");
  EXPECT_TRUE(options.offline);
  EXPECT_EQ(options.token, "hf_test");
  EXPECT_EQ(options.token_file, "/home/reader/hf/token");
  EXPECT_EQ(options.ca_file, "/requests.pem");
  EXPECT_EQ(options.ca_dir, "/certs");
  EXPECT_EQ(options.download_timeout, milliseconds(7000));
  Set("HF_HUB_DOWNLOAD_TIMEOUT", "soon");
  EXPECT_THAT([] { HubOptions::FromEnvironment(); },
              Fails(ErrorCode::kBadInput, "TIMEOUT is 'soon'"));
}

}  // namespace
}  // namespace longhaul::testing
