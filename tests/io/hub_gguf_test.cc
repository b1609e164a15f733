// Which GGUF file of a repository an id means.
#include "tests/io/hub_fixture.h"

namespace longhaul::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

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

}  // namespace
}  // namespace longhaul::testing
