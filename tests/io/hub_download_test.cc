// Downloads that meet faults, limits, tokens and proxies.
#include "tests/io/hub_fixture.h"

namespace longhaul::testing {
namespace {

using std::chrono::milliseconds;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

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

}  // namespace
}  // namespace longhaul::testing
