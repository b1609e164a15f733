#include "tests/engine/text/recorded.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>
#include <sstream>
#include <vector>

#include "engine/common/utf8.h"
#include "tests/support/files.h"

namespace longhaul::testing {
namespace {

std::string Data(const std::string& name) { return Slurp("tests/engine/text/data/" + name); }

std::string Digest(const std::vector<int32_t>& ids) {
  uint64_t value = 0;
  for (const int32_t id : ids) value = value * 1000003 + id + 1;
  return fmt::format("{}:{:016x}", ids.size(), value);
}

std::string LongText(const std::string& name) {
  constexpr size_t kSize = 1 << 20;
  std::minstd_rand random(1);
  std::string text;
  if (name == "letter") text.assign(kSize, 'a');
  if (name == "spaces") text.assign(kSize, ' ');
  if (name == "newlines") text.assign(kSize, '\n');
  if (name == "dots") text.assign(kSize, '.');
  if (name == "cjk") {
    for (size_t i = 0; i < kSize / 3; ++i) AppendUtf8(0x4E00 + random() % 0x5000, text);
  }
  if (name == "base64") {
    const char* digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < kSize; ++i) text += digits[random() % 64];
  }
  if (name == "book") {
    std::istringstream corpus(Data("corpus.txt"));
    std::vector<std::string> words;
    for (std::string word; std::getline(corpus, word, ' ');) words.push_back(word + " ");
    for (int i = 0; i < 200000; ++i) text += words[random() % words.size()];
  }
  return text;
}

}  // namespace

std::string FamilyJson(const std::string& family) { return Data(family + ".json"); }

Tokenizer LoadFamily(const std::string& family) {
  return Tokenizer::FromJson(FamilyJson(family), family);
}

void ExpectRecordedSamples(const Tokenizer& tokenizer, const std::string& family) {
  const auto all = nlohmann::json::parse(Data("expected.json"));
  const auto& expected = all.at(family);
  EXPECT_EQ(tokenizer.size(), expected.at("size").get<int64_t>());
  const auto samples = all.at("samples").get<std::vector<std::string>>();
  ASSERT_FALSE(samples.empty());
  for (size_t i = 0; i < samples.size(); ++i) {
    SCOPED_TRACE(samples[i]);
    const auto ids = expected.at("prompt").at(i).get<std::vector<int32_t>>();
    EXPECT_EQ(tokenizer.EncodePrompt(samples[i], {}).ids, ids);
    EXPECT_EQ(tokenizer.Decode(ids), expected.at("decoded").at(i).get<std::string>());
    EXPECT_EQ(Digest(tokenizer.EncodeText(samples[i]).ids),
              expected.at("text").at(i).get<std::string>());
  }
}

void ExpectRecordedLongTexts(const Tokenizer& tokenizer, const std::string& family) {
  const auto expected = nlohmann::json::parse(Data("expected.json")).at(family).at("long");
  for (const char* name : {"letter", "spaces", "newlines", "dots", "cjk", "base64", "book"}) {
    EXPECT_EQ(Digest(tokenizer.EncodeText(LongText(name)).ids),
              expected.at(name).get<std::string>())
        << name;
  }
}

}  // namespace longhaul::testing
