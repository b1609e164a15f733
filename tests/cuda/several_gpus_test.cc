// A model whose layers are split over GPUs. One GPU's result is the reference throughout.
#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>

#include "tests/cuda/on_stand_in.h"
#include "tests/engine/model/recording.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class SeveralGpus : public OnStandIn {
 protected:
  void SetUp() override {
    OnStandIn::SetUp();
    if (sim_ != nullptr) sim_->devices = 3;
    config.sampling.max_tokens = 4;
  }

  Answer AskOn(const char* device, const std::string& text) {
    config.model.device = device;
    return Ask(text);
  }

  std::vector<int64_t> LayersOfEach() {
    std::vector<int64_t> layers;
    for (const Plan::Gpu& gpu : Start()->admission.Admit({}).gpus) layers.push_back(gpu.layers);
    return layers;
  }
};

TEST_F(SeveralGpus, GiveOneGpusBitsThroughEveryTierInAnyOrderOfTheStreams) {
  Write({.layers = 3, .trained_tokens = 192});
  const std::string text = Prose(400);
  const Answer one = AskOn("cuda", text);
  EXPECT_TRUE(Identical(AskOn("cuda:2,0", text).logprobs, one.logprobs));
  EXPECT_GT(sim_->bytes_between_devices, 0);

  config.Set("cache.device", "5 blocks");
  const Answer from_host = AskOn("cuda:0,1,2", text);
  EXPECT_TRUE(Identical(from_host.logprobs, one.logprobs));
  EXPECT_GT(from_host.stats.host.hits, 0);

  config.Set("cache.host", "40 blocks");
  sim_->seed = 2;
  const Answer from_disk = AskOn("cuda:0,1,2", text);
  EXPECT_TRUE(Identical(from_disk.logprobs, one.logprobs));
  EXPECT_GT(from_disk.stats.host.misses, 0);
}

TEST_F(SeveralGpus, VerifyATreeOfDraftsAndPoolTheirVotesForASearch) {
  config.attention.far_heads = "copy";
  config.attention.copy_heads = 0.75;
  config.sampling.max_tokens = 12;
  config.sampling.temperature = 3;
  const std::string text = Prose(300);
  const Answer one = AskOn("cuda", text);
  WriteTinyModel({.layers = 1, .seed = 2}, dir / "stranger");
  config.speculation = {.mode = "draft", .drafts = {dir / "stranger", config.model.path}};
  const Answer split = AskOn("cuda:0,1", text);
  EXPECT_TRUE(Identical(split.logprobs, one.logprobs));
  EXPECT_GT(split.stats.accepted, 0);
}

TEST_F(SeveralGpus, PrefillAtOnceWhileTheySaveTheText) {
  Write({.layers = 6, .hidden = 32, .intermediate = 32, .heads = 1, .kv_heads = 1});
  config.attention.window_tokens = 32;
  config.attention.copy_heads = 1;
  config.cache.persist = true;
  config.model.device = "cuda:0,1,2";
  const std::unique_ptr<Core> core = Start();
  core->admission.Admit({8192, 1});
  core->model.setup().Synchronize();
  const gpusim::Control before = *sim_;
  ReadText(*core, Document::FromText(Prose(12 * 512), "text"));
  EXPECT_LT(sim_->longest_chain - before.longest_chain, (sim_->operations - before.operations) / 2);
}

TEST_F(SeveralGpus, DecodeWithOneGraphAndOneWaitOnEach) {
  config.model.device = "cuda:0,1";
  const std::unique_ptr<Core> core = Start();
  const std::vector<int32_t> tokens = ByteTokens(Prose(320));
  Sequence seq = PrefillTokens(*core, tokens, 16)->seq.Fork(20);
  for (const int32_t& token : std::span(tokens).first(6)) {
    sim_->waits = sim_->graph_launches = sim_->bytes_between_devices = sim_->allocations = 0;
    core->worker.Feed(seq, {&token, 1}, AttentionMode::kRetrieve, false);
  }
  EXPECT_EQ(sim_->graph_launches, 2);
  EXPECT_EQ(sim_->waits, 2);
  EXPECT_EQ(sim_->allocations, 0);
  EXPECT_EQ(sim_->bytes_between_devices, TinyModel().hidden * 4);
}

TEST_F(SeveralGpus, SplitByFreeMemoryUnlessThatWouldChangeTheBits) {
  Write({.layers = 12, .intermediate = 512});
  config.model.device = "cuda:0,1";
  EXPECT_THAT(LayersOfEach(), ElementsAre(6, 6));
  const std::string name_of_like = Start()->model.setup().BackendName();
  sim_->taken_bytes[0] = sim_->memory_bytes * 2 / 3;
  EXPECT_THAT(LayersOfEach(), ElementsAre(3, 9));
  EXPECT_EQ(Start()->model.setup().BackendName(), name_of_like);
  sim_->unlike = true;
  EXPECT_THAT(LayersOfEach(), ElementsAre(6, 6));
  EXPECT_THAT(Start()->model.setup().BackendName(), HasSubstr("from layer 6, gpusim 1"));
}

TEST_F(SeveralGpus, EachStaysInsideItsPlanAndOnlyOneThatIsShortStreamsLayers) {
  Write({.layers = 12, .intermediate = 512});
  config.attention.exact_tokens = 2048;  // So there is no calibration.
  const Answer one = AskOn("cuda", "A");
  config.model.device = "cuda:0,1";
  config.Set("cache.device", "12 blocks");
  platform.cuts = {9};
  Plan plan;
  for (sim_->memory_bytes = 16 << 20; plan.streamed_layers == 0;) {
    sim_->memory_bytes -= 128 << 10;
    plan = Start()->admission.Admit({128, 4});
  }
  EXPECT_EQ(plan.gpus[1].streamed_layers, 0);
  sim_->device_peak_bytes = {};
  const std::unique_ptr<Core> core = Start();
  core->admission.Admit({128, 4});
  EXPECT_TRUE(Identical(AskText(*core, "A", "Who found the kettle?").logprobs, one.logprobs));
  for (const int gpu : {0, 1})
    EXPECT_LE(sim_->device_peak_bytes[gpu] - kBackendBytes, plan.gpus[gpu].memory_bytes) << gpu;
  EXPECT_THAT(notices, Contains(HasSubstr("layers don't fit cuda:0,1")));
}

TEST_F(SeveralGpus, ARefusalNamesItsCause) {
  config.model.device = "cuda:0,3";
  EXPECT_THAT([&] { Start(); }, Fails(ErrorCode::kBadInput, "the last GPU is cuda:2"));
  config.model.device = "cuda:0,1,2";
  EXPECT_THAT([&] { Start(); }, Fails(ErrorCode::kBadInput, "3 GPUs", "the 2 layers"));
  config.model.device = "cuda:0,1";
  sim_->taken_bytes[1] = sim_->memory_bytes - (2 << 20);
  EXPECT_THAT([&] { Start(); }, Fails(ErrorCode::kDoesNotFit, "on cuda:1, and"));
  // Its last two layers read the keys and values of its first two.
  Write(TinyRecording("Gemma4SharedKvAndLayerInputs").tiny);
  EXPECT_THAT([&] { Start(); }, Fails(ErrorCode::kBadInput, "the 4 layers", "can't be cut"));
}

class SplitFamily : public SeveralGpus, public ::testing::WithParamInterface<const char*> {
 protected:
  SplitFamily() {
    TinyModel model = TinyRecording(GetParam()).tiny;
    model.trained_tokens = 192;
    if (model.family == "gemma4_text") {
      nlohmann::json patch = nlohmann::json::parse(model.config_patch);
      patch["num_kv_shared_layers"] = 1;
      model.config_patch = patch.dump();
    }
    Write(model);
    config.attention.far_heads = "copy";
    config.speculation.mode = "draft";
  }
};

TEST_P(SplitFamily, SavesOneGpusBytesAndOpensAndRepairsThem) {
  const std::string text = Prose(340);
  config.cache.persist = true;
  const auto saved = [&] {
    std::map<std::string, std::string> files;

    for (const std::filesystem::path& path : FilesIn("kv")) {
      if (path.extension() == ".kv" || path.extension() == ".index")
        files[path.extension()] = Slurp(path);
    }
    return files;
  };
  const Answer one = AskOn("cuda", text);
  const auto expected = saved();
  ASSERT_EQ(expected.size(), 2);
  const Answer reopened = AskOn("cuda:1,0", text);
  EXPECT_GT(reopened.cached_tokens, 300);
  EXPECT_TRUE(Identical(reopened.logprobs, one.logprobs));

  std::filesystem::remove_all(config.cache.dir);
  EXPECT_TRUE(Identical(AskOn("cuda:0,1", text).logprobs, one.logprobs));
  EXPECT_TRUE(saved() == expected);

  // In a hybrid, the last block is one of its state.
  const std::filesystem::path kv = FilesIn("kv").front().replace_extension(".kv");
  File::OpenToUpdate(kv).WriteAt(FileBytes(kv) - 4096, std::as_bytes(std::span("junk")));
  EXPECT_TRUE(Identical(Ask(text).logprobs, one.logprobs));
  EXPECT_THAT(notices, Contains(HasSubstr("was damaged")));
}

// The first has a GPU with no lanes, experts and a predictor. The second has a state on both GPUs,
// and a tied head. The third has a GPU with no index, and passes its layers' embeddings on.
INSTANTIATE_TEST_SUITE_P(, SplitFamily,
                         ::testing::Values("Qwen35Moe", "Lfm2", "Gemma4SharedKvAndLayerInputs"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace longhaul::testing
