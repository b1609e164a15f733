#include "tests/engine/search/recorded_encoders.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "engine/tokenizer/tokenizer.h"
#include "tests/support/files.h"
#include "tests/support/tiny_model.h"

namespace longhaul::testing {
namespace {

using nlohmann::json;

const json& Recorded() {
  static const json kFile = json::parse(Slurp("tests/engine/model/encoders.json"));
  return kFile;
}

const json& Case(const std::string& name) {
  for (const json& one : Recorded().at("cases")) {
    if (one.at("name") == name) return one;
  }
  throw std::invalid_argument("nothing is recorded for " + name);
}

}  // namespace

std::filesystem::path WriteTinyEncoder(const std::string& name, const std::filesystem::path& dir,
                                       DType type) {
  for (const auto& file : Case(name).at("files").items()) {
    WriteFileAtomically(dir / file.key(), file.value().dump());
  }
  WriteTinyTensors(Case(name).at("shapes"), type, dir);
  return dir;
}

std::string PublishedEncoder(const std::string& name) { return Case(name).at("model"); }

void ExpectRecordedTokens(const std::string& name, const std::string& path) {
  const json& recorded = Case(name);
  const ModelText file = OpenModelFiles(path, {})
                             ->Read("tokenizer.json", Tokenizer::kMostJsonBytes)
                             .value_or(ModelText());
  const EncoderTokenizer tokenizer(file.bytes, file.name);
  const std::string query = Recorded().at("query");
  const std::vector<std::string> passages = Recorded().at("passages");
  const int64_t most = recorded.at("most_tokens");
  for (size_t i = 0; i < passages.size(); ++i) {
    std::vector<int32_t> ids = recorded.at("reranks")
                                   ? tokenizer.Encode(query, passages[i], most).ids
                                   : tokenizer.Encode(passages[i], {}, most).ids;
    // Their number, and then the first of them.
    ids.insert(ids.begin(), static_cast<int32_t>(ids.size()));
    ids.resize(std::min<size_t>(ids.size(), 65));
    EXPECT_EQ(ids, recorded.at("ids").at(i).get<std::vector<int32_t>>())
        << name << ": " << passages[i];
  }
}

void ExpectRecordedValues(const std::string& name, const std::string& path,
                          const cpu::KernelTable& kernels, float tolerance) {
  const json& recorded = Case(name);
  const bool reranks = recorded.at("reranks");
  std::unique_ptr<ModelFiles> files = OpenModelFiles(path, {});
  const EncoderSpec spec = LoadEncoderSpec(*files, reranks);
  ThreadPool pool(2);
  const Encoder encoder(std::move(files), spec, EncoderKernels(kernels), pool);
  const std::string query = Recorded().at("query");
  const std::vector<std::string> passages = Recorded().at("passages");
  const auto run = [&](std::span<const std::string> texts) {
    return reranks ? encoder.Score(query, texts) : encoder.EmbedPassages(texts);
  };
  const std::vector<float> values = run(passages);
  const size_t width = values.size() / passages.size();
  for (size_t i = 0; i < passages.size(); ++i) {
    const std::vector<float> expected = recorded.at("values").at(i);
    for (size_t j = 0; j < expected.size(); ++j) {
      EXPECT_NEAR(values[i * width + j], expected[j], tolerance) << name << ": " << passages[i];
    }
  }
  // Its company and its thread change no bit.
  EXPECT_EQ(run({passages.data(), 1}), std::vector(values.begin(), values.begin() + width));
}

}  // namespace longhaul::testing
