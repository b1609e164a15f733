#include "io/gguf.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstring>

#include "io/gguf_names.h"
#include "io/quantised.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/gguf_writer.h"

namespace longhaul::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr ErrorCode kRefused = ErrorCode::kBadInput;
constexpr const char* kSample = "tests/io/gguf/sample.gguf";  // From record_gguf.py.

class Gguf : public ::testing::Test {
 protected:
  auto Opening(const std::string& bytes) {
    return [path = dir.Write("m.gguf", bytes)] { GgufHeader(File::OpenToRead(path)); };
  }

  TempDir dir;
};

TEST_F(Gguf, ValuesOfEveryKindAreThoseThatTheGgufPackageWrote) {
  const GgufHeader header(File::OpenToRead(kSample));
  for (const char* key : {"uint8", "uint16", "uint32", "uint64"})
    EXPECT_EQ(header.Number(key), 200);
  for (const char* key : {"int8", "int16", "int32", "int64", "float32", "float64"}) {
    EXPECT_EQ(header.Number(key), -7);
  }
  EXPECT_EQ(header.Number("bool"), 1);
  EXPECT_EQ(header.Number("absent"), std::nullopt);
  EXPECT_EQ(header.String("general.architecture"), "sample");
  EXPECT_THAT(header.Numbers("numbers"), ElementsAre(1.5, -2));
  EXPECT_THAT(header.Strings("strings"), ElementsAre("a", "é b"));
  EXPECT_THAT([&] { header.Number("strings"); }, Fails(kRefused, "sample.gguf", "strings is text"));
  EXPECT_THAT([&] { header.Number("numbers"); }, Fails(kRefused, "numbers is a list"));
}

TEST_F(Gguf, EveryQuantisedTypeDecodesAsTheGgufPackageDoes) {
  const File file = File::OpenToRead(kSample);
  const GgufHeader header(file);
  const auto values = [&](const std::string& name) {
    const TensorInfo& tensor = header.tensors().at(name);
    std::vector<std::byte> bytes(tensor.bytes);
    file.ReadAt(tensor.offset, bytes);
    std::vector<float> floats(tensor.shape.at(1));
    DecodeRow(tensor.type, bytes.data(), floats);
    return floats;
  };
  for (const TypeTraits& traits : kTypeTraits) {
    if (traits.format.bits == 0) continue;
    const std::string name(traits.name);
    EXPECT_EQ(TraitsOf(header.tensors().at(name).type).name, name);
    EXPECT_EQ(values(name), values(name + ".decoded")) << name;
  }
}

TEST_F(Gguf, AFileThatIsCutShortAnywhereIsRefused) {
  const std::string whole = Slurp(kSample);
  for (size_t size = 0; size < whole.size(); size += size < 1200 ? 1 : 331) {
    ASSERT_THAT(Opening(whole.substr(0, size)), Fails(kRefused, "m.gguf")) << size;
  }
  EXPECT_THAT(Opening(whole.substr(0, whole.size() - 1)), Fails(kRefused, "download it again"));
}

TEST_F(Gguf, AHeaderThatLiesIsRefusedWithTheCause) {
  const GgufFile good = {.tensors = {{"a", {DType::kF32, {8}, std::string(32, 0)}},
                                     {"b", {DType::kQ8, {1, 32}, std::string(34, 0)}}}};
  const auto patched = [&](size_t at, uint32_t value) {
    std::string bytes = good.Bytes();
    std::memcpy(&bytes[at], &value, sizeof value);
    return Opening(bytes);
  };
  EXPECT_NO_THROW(Opening(good.Bytes())());
  EXPECT_THAT(patched(0, 0), Fails(kRefused, "not a GGUF file"));
  EXPECT_THAT(patched(4, 1), Fails(kRefused, "version 1"));
  EXPECT_THAT(patched(4, 3 << 24), Fails(kRefused, "big-endian"));
  EXPECT_THAT(patched(12, 1), Fails(kRefused, "claims 4294967298 tensors"));
  EXPECT_THAT(patched(28, ~0U), Fails(kRefused, "ends inside its header"));
  EXPECT_THAT(Opening("version https://git-lfs.github.com/spec/v1\n"),
              Fails(kRefused, "git lfs pull"));

  const auto changed = [&](const auto& change) {
    GgufFile file = good;
    change(file);
    return Opening(file.Bytes());
  };
  EXPECT_THAT(changed([](GgufFile& f) { f.tensors["a"].shape = {16}; }),
              Fails(kRefused, "overlaps"));
  EXPECT_THAT(changed([](GgufFile& f) {
                f.tensors["a"].shape = {1L << 32, 1L << 32};
              }),
              Fails(kRefused, "a has a dimension of 4294967296"));
  EXPECT_THAT(changed([](GgufFile& f) {
                f.tensors["b"].shape = {2, 16};
              }),
              Fails(kRefused, "rows of 16", "Q8_0"));
  EXPECT_THAT(changed([](GgufFile& f) { f.tensors["b"].type_number = 19; }),
              Fails(kRefused, "b has the type IQ1_S", "Q4_K_M"));
  EXPECT_THAT(changed([](GgufFile& f) { f.tensors["b"].type_number = 999; }),
              Fails(kRefused, "type number 999"));
  EXPECT_THAT(changed([](GgufFile& f) { f.values["general.alignment"] = 0.0; }),
              Fails(kRefused, "power of two"));
}

TEST(GgufNames, ATagPicksItsOwnFileAmongThoseThatLookAlike) {
  const std::vector<std::string> files = {"README.md",
                                          "M-3.1-Q4_K_M.gguf",
                                          "M-3.1-Q4_K_M-imat.gguf",
                                          "M-3.1-Q4_0_4_4.gguf",
                                          "m.q4_0.gguf",
                                          "M-IQ4_XS.gguf",
                                          "M-BF16.gguf",
                                          "mmproj-F16.gguf",
                                          "m_Q6_K_v2.gguf",
                                          "m_Q5_0.gguf",
                                          "Q8_0/M-Q8_0-00002-of-00002.gguf",
                                          "Q8_0/M-Q8_0-00001-of-00002.gguf"};
  EXPECT_THAT(MatchGguf(files, "q4_k_m"), ElementsAre("M-3.1-Q4_K_M.gguf"));
  EXPECT_THAT(MatchGguf(files, "Q4_0"), ElementsAre("m.q4_0.gguf"));
  EXPECT_THAT(MatchGguf(files, "Q5_0"), ElementsAre("m_Q5_0.gguf"));
  EXPECT_THAT(MatchGguf(files, "Q8_0"), ElementsAre("Q8_0/M-Q8_0-00001-of-00002.gguf"));
  EXPECT_THAT(MatchGguf(files, "M-3.1-Q4_K_M-imat.gguf"), ElementsAre("M-3.1-Q4_K_M-imat.gguf"));
  for (const char* tag : {"Q4_K", "Q4_XS", "F16"}) EXPECT_THAT(MatchGguf(files, tag), IsEmpty());
  EXPECT_THAT(GgufParts("a-00002-of-00002.gguf"),
              ElementsAre("a-00001-of-00002.gguf", "a-00002-of-00002.gguf"));
}

// The RMS error of encoding normal values, against their own RMS.
double EncodingError(DType type) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(1 << 15);
  for (float& value : values) value = normal(random);
  std::vector<std::byte> bytes(BytesOf(type, std::ssize(values)));
  EncodeRow(type, values, bytes.data());
  std::vector<float> decoded(values.size());
  DecodeRow(type, bytes.data(), decoded);
  double squares = 0;
  for (size_t i = 0; i < values.size(); ++i) squares += std::pow(values[i] - decoded[i], 2);
  return std::sqrt(squares / static_cast<double>(values.size()));
}

// The largest of 32 normal values is about 2.36, and a uniform error is step / sqrt(12).
TEST(Quantising, ErrsNoMoreThanRoundingToTheNearestLevel) {
  EXPECT_LT(EncodingError(DType::kQ8), 1.03 * 2.36 / 127 / std::sqrt(12));
  EXPECT_LT(EncodingError(DType::kQ4), 0.97 * 2.36 / 8 / std::sqrt(12));
}

TEST(Quantising, KeepsZerosAndDoesNotHideANan) {
  for (const DType type : {DType::kQ8, DType::kQ4}) {
    std::vector<float> values(64);
    values[40] = NAN;
    std::vector<std::byte> bytes(BytesOf(type, 64));
    EncodeRow(type, values, bytes.data());
    DecodeRow(type, bytes.data(), values);
    EXPECT_THAT(std::span(values).first(32), ::testing::Each(0.0F));
    EXPECT_TRUE(std::isnan(values[40]));
  }
}

}  // namespace
}  // namespace longhaul::testing
