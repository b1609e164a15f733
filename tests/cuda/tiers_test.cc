// What only a GPU has: a tier above main memory, and a recorded answer to agree with.
#include <gmock/gmock.h>

#include "engine/doctor/doctor.h"
#include "tests/engine/model/recording.h"
#include "tests/engine/rig.h"

namespace longhaul::testing {
namespace {

using Tiers = Rig;

TEST_F(Tiers, DeviceHostAndDiskGiveTheSameAnswerAndAreCounted) {
  const std::string text = Prose(600);
  const Answer resident = Ask(text);
  EXPECT_GT(resident.stats.device.hits, 0);
  EXPECT_EQ(resident.stats.device.misses + resident.stats.host.peak_bytes, 0);

  for (const char* device : {"1 block", "9 blocks"}) {
    config.Set("cache.device", device);
    config.Set("cache.host", "auto");
    const Answer from_host = Ask(text);
    EXPECT_TRUE(Identical(from_host.logprobs, resident.logprobs)) << device;
    EXPECT_GT(from_host.stats.host.hits, 0);
    EXPECT_EQ(from_host.stats.disk.peak_bytes, 0);

    config.Set("cache.host", "3 blocks");
    const Answer from_disk = Ask(text);
    EXPECT_TRUE(Identical(from_disk.logprobs, resident.logprobs)) << device;
    EXPECT_GT(from_disk.stats.host.misses, 0);
  }
}

// The first fork leaves its far blocks in the cache, and the second's state takes their slots.
TEST_F(Tiers, AStateThatEvictsBlocksAsItLoadsLeavesNoStaleAddress) {
  Write(TinyRecording("Qwen35").tiny);
  const std::vector<int32_t> tokens = ByteTokens(Prose(20 * kBlockTokens));
  const auto logits = [&] {
    const std::unique_ptr<Core> core = Start();
    const std::shared_ptr<const Prefix> prefix = PrefillTokens(*core, tokens, 16);
    std::vector<float> all;
    for (int fork = 0; fork < 2; ++fork) {
      Sequence seq = prefix->seq.Fork(20);
      FeedForLogits(*core, seq, std::span(tokens).first(1), AttentionMode::kRetrieve, all);
    }
    return all;
  };
  const std::vector<float> resident = logits();
  config.Set("cache.device", "12 blocks");
  EXPECT_TRUE(Identical(logits(), resident));
}

TEST_F(Tiers, TheDoctorFindsTheGpuSound) {
  std::vector<std::string> sound;
  Diagnose(config, monitor, [&](const Finding& finding) {
    EXPECT_TRUE(finding.ok) << finding.subject << ": " << finding.text;
    sound.push_back(finding.subject);
  });
  EXPECT_THAT(sound, ::testing::IsSupersetOf({"gpu", "gpu check"}));
}

class TinyFamilyOnCuda : public ::testing::TestWithParam<Recording> {};

TEST_P(TinyFamilyOnCuda, MatchesTransformers) {
  EXPECT_TRUE(GetParam().Matches(GetParam().Replay("cuda"), "cuda"));
}

INSTANTIATE_TEST_SUITE_P(, TinyFamilyOnCuda,
                         ::testing::ValuesIn(ReadRecordings("tests/engine/model/tiny_models.json")),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace longhaul::testing
