// Ids, the cache's layout, and the variables that place it.
#include "tests/io/hub_fixture.h"

namespace longhaul::testing {
namespace {

using std::chrono::milliseconds;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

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
