// A text that the model was trained for is exact throughout. A longer one is only at its start.
#include <gmock/gmock.h>

#include "io/checksum.h"
#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

class WholeText : public Rig {
 protected:
  static constexpr int64_t kExactStart = 8192;
  static constexpr int64_t kTrained = 8800;

  WholeText() {
    Write(
        {.hidden = 32, .intermediate = 32, .heads = 1, .kv_heads = 1, .trained_tokens = kTrained});
    config.attention.exact_tokens = AttentionSettings::kTrained;
    config.attention.far_heads = "copy";
  }

  // In an engine that keeps nothing.
  Engine ExactTo(int64_t tokens) const {
    Config own = config;
    own.attention.exact_tokens = tokens;
    own.cache.persist = false;
    return Engine(own, monitor);
  }

  const std::string longer_ = Prose(8900);
  const std::string fitting_ = longer_.substr(0, 8500);
};

TEST_F(WholeText, IsExactWhateverTheCacheAndTheDraftsAndItsAnswerMayOutgrowThat) {
  config.sampling.max_tokens = 330;
  const Answer expected = ExactTo(kTrained).Generate(fitting_);
  SetCaches("64 blocks");
  config.speculation.mode = "draft";
  const Answer answer = Engine(config, monitor).Generate(fitting_);
  EXPECT_TRUE(Identical(answer.logprobs, expected.logprobs));
  EXPECT_GT(answer.stats.drafted, 0);
}

TEST_F(WholeText, ByDefaultASmallModelIsSoOnlyForARawPrompt) {
  config.attention.exact_tokens = AttentionSettings::kAuto;
  Engine engine(config, monitor);
  EXPECT_TRUE(
      Identical(engine.Generate(fitting_).logprobs, ExactTo(kTrained).Generate(fitting_).logprobs));
  EXPECT_TRUE(Identical(engine.ReadText(fitting_).Ask("Who?").logprobs,
                        ExactTo(kExactStart).ReadText(fitting_).Ask("Who?").logprobs));
}

TEST_F(WholeText, SharesOnlyItsStartWithALongerTextInMemoryAndOnDisk) {
  const Answer exact = ExactTo(kTrained).ReadText(fitting_).Ask("Who?");
  const Answer retrieved = ExactTo(kExactStart).ReadText(longer_).Ask("Who?");
  for (const bool persist : {false, true}) {
    config.cache.persist = persist;
    Engine engine(config, monitor);
    Context first = engine.ReadText(longer_);
    EXPECT_TRUE(Identical(first.Ask("Who?").logprobs, retrieved.logprobs));
    Context second = (persist ? Engine(config, monitor) : engine).ReadText(fitting_);
    EXPECT_NEAR(second.cached_tokens(), kExactStart, 2 * kBlockTokens);
    EXPECT_TRUE(Identical(second.Ask("Who?").logprobs, exact.logprobs));
  }

  // Its own run is the shorter, and is made again exactly.
  std::vector<std::filesystem::path> files = FilesIn("kv");
  std::erase_if(files, [](const auto& path) { return path.extension() != ".kv"; });
  ASSERT_EQ(files.size(), 2);
  const std::string junk = "not what was written";
  File::OpenToUpdate(std::ranges::min(files, {}, FileBytes))
      .WriteAt(4096, std::as_bytes(std::span(junk)));
  Context saved = Engine(config, monitor).ReadText(fitting_);
  EXPECT_EQ(saved.cached_tokens(), saved.tokens());
  EXPECT_TRUE(Identical(saved.Ask("Who?").logprobs, exact.logprobs));
  EXPECT_THAT(notices, Contains(HasSubstr("was damaged")));
}

TEST_F(WholeText, ThatAStoreOfVersionOneHasInWindowsStaysSo) {
  config.cache.persist = true;
  config.attention.far_heads = "all";
  config.attention.exact_tokens = kExactStart;
  const Answer expected = Ask(fitting_);
  // With every lane, only its first bytes tell a ledger from one of version 1.
  for (const std::filesystem::path& path : FilesIn("kv")) {
    if (path.extension() != ".ledger") continue;
    const std::string header = "LHKV0001" + Slurp(path).substr(8, 1008);
    const uint64_t checksum = TextChecksum(header);
    File ledger = File::OpenToUpdate(path);
    ledger.WriteAt(0, std::as_bytes(std::span(header)));
    ledger.WriteAt(1016, std::as_bytes(std::span(&checksum, 1)));
  }

  config.attention.exact_tokens = AttentionSettings::kTrained;
  EXPECT_EQ(PlanForFiles(config, {dir.Write("text", fitting_)}).saved_tokens, fitting_.size());
  Context context = Engine(config, monitor).ReadText(fitting_);
  EXPECT_EQ(context.cached_tokens(), context.tokens());
  EXPECT_TRUE(Identical(context.Ask("Who found the kettle?").logprobs, expected.logprobs));
  EXPECT_THAT(notices, Contains(HasSubstr("only its first 8192 tokens, and keeps that")));
}

TEST_F(WholeText, APlanSaysWhatRetrievingWouldSaveAndSoDoesARefusal) {
  Write({.trained_tokens = 131'072});
  config.cache.persist = true;
  const Plan plan = PlanForTokens(config, 100'000);
  ASSERT_TRUE(plan.retrieving);
  EXPECT_FALSE(PlanForTokens(config, 8'000).retrieving);
  EXPECT_FALSE(PlanForTokens(config, 131'072).retrieving);

  config.Set("cache.disk", std::to_string(plan.disk_bytes / 2 >> 20) + "MiB");
  EXPECT_THAT([&] { PlanForTokens(config, 100'000); },
              Fails(ErrorCode::kDoesNotFit, "--set attention.exact_tokens=8192"));
  config.attention.exact_tokens = plan.retrieving->exact_tokens;
  EXPECT_EQ(PlanForTokens(config, 100'000).kv_bytes, plan.retrieving->kv_bytes);
}

}  // namespace
}  // namespace longhaul::testing
