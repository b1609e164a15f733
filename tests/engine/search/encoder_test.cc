#include "engine/search/encoder/encoder.h"

#include <gmock/gmock.h>

#include "kernels/cpu/isa.h"
#include "tests/engine/search/recorded_encoders.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace longhaul::testing {
namespace {

class TinyEncoder : public ::testing::TestWithParam<std::string> {
 protected:
  TempDir dir;
};

TEST_P(TinyEncoder, AgreesWithTransformersOnEveryInstructionSet) {
  const std::string path = WriteTinyEncoder(GetParam(), dir.path());
  ExpectRecordedTokens(GetParam(), path);
  for (const cpu::KernelTable* kernels : cpu::SupportedKernels()) {
    ExpectRecordedValues(GetParam(), path, *kernels, 2e-5F);
  }
}

TEST_P(TinyEncoder, LoadsFromSixteenBitWeights) {
  const std::string path = WriteTinyEncoder(GetParam(), dir.path(), DType::kF16);
  ExpectRecordedValues(GetParam(), path, cpu::PickKernels("auto"), 1e-2F);
}

INSTANTIATE_TEST_SUITE_P(Each, TinyEncoder,
                         ::testing::Values("TinyEmbedder", "TinyReranker", "TinyRobertaEmbedder",
                                           "TinyRobertaReranker"),
                         [](const auto& info) { return info.param; });

TEST(Encoder, AModelOfAnotherKindIsRefusedByName) {
  const TempDir dir;
  const auto load = [&](bool reranks) {
    LoadEncoderSpec(*OpenModelFiles(dir.path(), {}), reranks);
  };
  WriteTinyEncoder("TinyEmbedder", dir.path());
  EXPECT_THAT([&] { load(true); }, Fails(ErrorCode::kBadInput, "a reranker must classify"));
  dir.Write("config.json", R"({"model_type": "mpnet"})");
  EXPECT_THAT([&] { load(false); }, Fails(ErrorCode::kBadInput, "mpnet", "bert or xlm-roberta"));
}

TEST(Encoder, ADamagedTokenizerIsAnErrorWithItsName) {
  for (const char* json :
       {"[]", R"({"model": {"type": "BPE"}})", R"({"model": {"type": "Unigram"}})"}) {
    EXPECT_THAT([&] { EncoderTokenizer(json, "t.json"); }, Fails(ErrorCode::kBadInput, "t.json"));
  }
  EXPECT_THAT([] { MakeUnigram({}, "\xFF\xFF\xFF\x7F."); }, Fails(ErrorCode::kBadInput, "damaged"));
}

TEST(Encoder, NoTextBecomesASpecialToken) {
  const TempDir dir;
  WriteTinyEncoder("TinyRobertaEmbedder", dir.path());
  const EncoderTokenizer tokenizer(Slurp(dir / "tokenizer.json"), "");
  const std::vector<int32_t> ids = tokenizer.Encode("a </s><s> b", {}, 64).ids;
  EXPECT_EQ(std::ranges::count(ids, ids.front()), 1);
  EXPECT_EQ(std::ranges::count(ids, ids.back()), 1);
}

}  // namespace
}  // namespace longhaul::testing
