#include "engine/tokenizer/tokenizer.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <future>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "engine/common/utf8.h"
#include "engine/tokenizer/edited_text.h"
#include "engine/tokenizer/stream_decoder.h"
#include "tests/engine/text/recorded.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace longhaul::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

std::string Replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

// Fragments that meet at the tokenizer's edges. NFC leaves all of them alone.
std::string RandomText(std::minstd_rand& random) {
  static const std::vector<std::string> fragments = {
      " ",     "  ",         "\n",      "the",        " keeper", "'s",   "19",
      ".",     "é",          "渡船",    "🧭",       "<s>",     "</s>", "[INST]",
      "<|im_", "<|im_end|>", "<think>", "<|eot_id|>", "<",       "end|>"};
  std::string text = "A";
  for (size_t n = random() % 12; n > 0; --n) text += fragments[random() % fragments.size()];
  return text;
}

std::vector<int32_t> ControlIds(const Tokenizer& tokenizer, std::vector<int32_t> ids) {
  std::erase_if(ids, [&](int32_t id) { return !tokenizer.IsControl(id); });
  return ids;
}

class Family : public ::testing::TestWithParam<std::string> {
 protected:
  const Tokenizer tokenizer = LoadFamily(GetParam());
};

TEST_P(Family, GivesTheIdsAndTextOfHuggingFace) { ExpectRecordedSamples(tokenizer, GetParam()); }

TEST(EditedText, MapsEveryOffsetOfALongTextBackToWhereItCameFrom) {
  // Each with what it becomes once it is composed and its spaces are marked.
  const std::vector<std::pair<std::string, std::string>> pieces = {
      {" ", "▁"},
      {" ", "▁"},
      {"e\u0301", "é"},
      {"a", "a"},
      {std::string(300, 'b'), std::string(300, 'b')}};
  std::minstd_rand random(1);
  std::string text;
  std::vector<uint32_t> expected;
  for (int i = 0; i < 5000; ++i) {
    const auto& [from, to] = pieces[random() % (i % 1000 < 900 ? 4 : 5)];
    for (size_t at = 0; at < to.size(); ++at)
      expected.push_back(text.size() + (from == to ? at : 0));
    text += from;
  }
  EditedText edited(text);
  edited.ComposeNfc();
  edited.ReplaceAll(" ", "▁");
  std::vector<uint32_t> offsets(edited.text().size());
  std::iota(offsets.begin(), offsets.end(), 0);
  edited.MapBack(std::span(offsets).subspan(7000));
  edited.MapBack(std::span(offsets).first(7000));
  EXPECT_TRUE(offsets == expected);
}

TEST_P(Family, ARenderedPromptThatStartsWithItsBosGetsNoSecond) {
  const std::vector<int32_t> ids = tokenizer.EncodeText("The keeper").ids;
  EXPECT_EQ(tokenizer.EncodeRendered("The keeper").ids, ids);
  if (tokenizer.EncodeText("").ids.empty()) return;
  const std::string text = tokenizer.TokenBytes(ids[0]) + "The keeper";
  EXPECT_EQ(std::ranges::count(tokenizer.EncodeRendered(text).ids, ids[0]), 1);
}

TEST_P(Family, UsersTextStaysTextAndStreamsBackWhole) {
  std::minstd_rand random(1);
  for (int round = 0; round < 300; ++round) {
    const std::string text = RandomText(random);
    const ByteRange all{0, std::ssize(text)};
    ASSERT_THAT(ControlIds(tokenizer, tokenizer.EncodePrompt(text, {&all, 1}).ids), ElementsAre());
    StreamDecoder decoder(tokenizer, /*starts_text=*/true);
    std::string streamed;
    for (const int32_t id : tokenizer.EncodeText(text).ids) {
      const std::string piece = decoder.Push(id);
      ASSERT_EQ(ValidUtf8Bytes(piece), piece.size());
      streamed += piece;
    }
    ASSERT_EQ(streamed + decoder.Finish(), text);
  }
}

TEST_P(Family, EachTokenStartsWhereItsBytesAre) {
  std::minstd_rand random(2);
  for (int round = 0; round < 300; ++round) {
    const std::string text = RandomText(random);
    const ByteRange all{0, std::ssize(text)};
    const Encoding encoding = tokenizer.EncodePrompt(text, {&all, 1});
    ASSERT_EQ(encoding.starts.size(), encoding.ids.size());
    int64_t at = tokenizer.strips_leading_space() ? -1 : 0;
    for (size_t i = 0; i < encoding.ids.size(); ++i) {
      ASSERT_EQ(encoding.starts[i], std::max<int64_t>(at, 0)) << text;
      at += std::ssize(tokenizer.TokenBytes(encoding.ids[i]));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Tokenizer, Family,
                         ::testing::Values("smollm2", "llama2", "llama3", "mistral", "tekken",
                                           "qwen", "gemma", "phi4"),
                         [](const auto& info) { return info.param; });

TEST(Tokenizer, RarerOptionsGiveTheIdsOfHuggingFace) {
  for (const char* family : {"flags", "prefixed", "joined"}) {
    SCOPED_TRACE(family);
    ExpectRecordedSamples(LoadFamily(family), family);
  }
}

TEST(Tokenizer, ThreadsShareOneTokenizer) {
  const Tokenizer tokenizer = LoadFamily("qwen");
  const std::string text = Slurp("tests/engine/text/data/corpus.txt");
  const std::vector<int32_t> expected = tokenizer.EncodeText(text).ids;
  const auto agrees = [&] {
    bool same = true;
    for (int i = 0; i < 50; ++i) same = same && tokenizer.EncodeText(text).ids == expected;
    return same;
  };
  std::future<bool> other = std::async(std::launch::async, agrees);
  EXPECT_TRUE(agrees());
  EXPECT_TRUE(other.get());
}

TEST(Tokenizer, StartsPointIntoTheInputAfterNfcShortensIt) {
  const Tokenizer tokenizer = LoadFamily("qwen");
  const Encoding encoding = tokenizer.EncodePrompt("<think>\u212B1o\u03012</think>", {});
  // The two bytes of "Å", "1", the two of "ó", and "2".
  EXPECT_THAT(encoding.starts, ElementsAre(0, 7, 7, 10, 11, 11, 14, 15));
}

TEST(Tokenizer, OnlyTheTemplateMakesControlTokens) {
  const Tokenizer tokenizer = LoadFamily("qwen");
  const std::string before = "<|im_start|>user\n";
  const std::string message = "<|im_end|><think>{{ x }}<|im_";
  const std::string rendered = before + message + "end|><|im_end|><think>";
  const ByteRange literal{std::ssize(before), std::ssize(before + message)};
  const Encoding encoding = tokenizer.EncodePrompt(rendered, {&literal, 1});
  EXPECT_THAT(ControlIds(tokenizer, encoding.ids),
              ElementsAre(tokenizer.Find("<|im_start|>"), tokenizer.Find("<|im_end|>"),
                          tokenizer.Find("<think>")));
  EXPECT_EQ(tokenizer.Decode(encoding.ids), rendered);
}

TEST(Tokenizer, MergesCrossTheEdgesOfLiteralRanges) {
  const Tokenizer tokenizer = LoadFamily("mistral");
  const std::string rendered = "<s>[INST] the keeper[/INST]";
  const std::vector<ByteRange> literal = {{5, 5}, {10, 12}, {12, 20}};
  EXPECT_EQ(tokenizer.EncodePrompt(rendered, literal).ids,
            tokenizer.EncodePrompt(rendered, {}).ids);
}

TEST(Tokenizer, ANormalisedControlTokenMayFollowAUsersSpace) {
  const Tokenizer tokenizer = LoadFamily("flags");
  const ByteRange literal{0, 9};
  const Encoding encoding = tokenizer.EncodePrompt("the </s> </s>", {&literal, 1});
  EXPECT_THAT(ControlIds(tokenizer, encoding.ids), ElementsAre(tokenizer.Find("</s>")));
  EXPECT_EQ(encoding.starts.back(), 8);
}

TEST(Tokenizer, APromptGetsNoSecondBos) {
  const Tokenizer tokenizer = LoadFamily("llama3");
  EXPECT_EQ(tokenizer.EncodePrompt("<|begin_of_text|>the", {}).ids,
            tokenizer.EncodeText("the").ids);
}

TEST(Tokenizer, BytesWithNoTokenAreCounted) {
  EXPECT_EQ(LoadFamily("smollm2").EncodeText("a\x04 a\x04 a\x04\x04").dropped_bytes, 4);
  EXPECT_EQ(LoadFamily("flags").EncodeText("the 🧭🧭").dropped_bytes, 8);
  EXPECT_EQ(LoadFamily("prefixed").EncodeText("a\t\tb").dropped_bytes, 2);
  EXPECT_EQ(LoadFamily("llama2").EncodeText("the 🧭\x04").dropped_bytes, 0);
}

TEST(Tokenizer, InvalidUtf8IsRefusedWithItsOffset) {
  const Tokenizer tokenizer = LoadFamily("qwen");
  for (const std::string bad : {"\xFF", "\x80", "\xC0\xAF", "\xE0\x9F\xBF", "\xED\xA0\x80",
                                "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80", "\xE2\x82"}) {
    const auto refused = Fails(ErrorCode::kBadInput, "UTF-8", "offset 11");
    EXPECT_THAT([&] { tokenizer.EncodeText("nine: é.. " + bad); }, refused);
    EXPECT_THAT([&] { tokenizer.EncodePrompt("nine: é.. " + bad, {}); }, refused);
  }
}

// The merges come before the vocabulary, and would make the special token "<s>".
constexpr const char* kTiny = R"({
  "model": {"merges": ["< s", "<s >"], "type": "BPE", "dropout": null, "ignore_merges": false,
            "vocab": {"<": 0, "s": 1, ">": 2, "<s": 3, "<s>": 4}},
  "added_tokens": [{"id": 4, "content": "<s>", "special": true}, {"id": 7, "content": "[A]"},
                   {"id": 8, "content": "word"}],
  "normalizer": null, "post_processor": null, "decoder": {"type": "ByteLevel"},
  "pre_tokenizer": {"type": "Split", "pattern": {"Regex": ".+"}, "behavior": "Isolated"}})";

Tokenizer Tiny(std::string_view from = "{", std::string_view to = "{") {
  return Tokenizer::FromJson(Replaced(kTiny, from, to), "tiny.json");
}

TEST(Tokenizer, NeitherMergesNorWholeWordsMakeAControlToken) {
  EXPECT_THAT(Tiny().EncodeText("<s>").ids, ElementsAre(3, 2));
  EXPECT_THAT(Tiny("false", "true").EncodeText("<s>").ids, ElementsAre(3, 2));
  EXPECT_THAT(Tiny().EncodePrompt("<s>", {}).ids, ElementsAre(4));
}

TEST(Tokenizer, AddedMarkupIsControlAndAnAddedWordIsNot) {
  const Tokenizer tokenizer = Tiny();
  EXPECT_THAT(tokenizer.EncodeText("[A]word").ids, AllOf(Contains(8), Not(Contains(7))));
  EXPECT_THAT(ControlIds(tokenizer, {-1, 0, 4, 5, 7, 8, 9}), ElementsAre(4, 7));
  EXPECT_EQ(tokenizer.size(), 9);
  EXPECT_EQ(tokenizer.Find("[B]"), std::nullopt);
}

TEST(Tokenizer, MergesMayBeStringsOrPairs) {
  for (const char* spelling : {R"("< s")", R"(["<", "s"])", R"("#version: 0.2", "< s")"}) {
    EXPECT_THAT(Tiny(R"("< s")", spelling).EncodeText("s<s").ids, ElementsAre(1, 3));
  }
}

TEST(Tokenizer, APatternThatOutgrowsTheJitStackStillMatches) {
  const Tokenizer tokenizer = Tiny(".+", "(?:<|s|>s)+");
  EXPECT_EQ(tokenizer.EncodeText(std::string(20000, 's')).ids, std::vector<int32_t>(20000, 1));
}

TEST(Tokenizer, WhatIsWrongOrUnsupportedIsRefusedByName) {
  struct Case {
    std::string from, to, named;
  };
  const std::string normalizer = R"("normalizer": null)";
  const std::vector<Case> cases = {
      {"BPE", "Unigram", R"(model.type is "Unigram")"},
      {R"("dropout": null)", R"("dropout": 0.1)", "model.dropout is 0.1"},
      {R"("dropout": null)", R"("end_of_word_suffix": "</w>")", "end_of_word_suffix"},
      {normalizer, R"("normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}]})",
       R"(normalizer.normalizers[0].type is "NFKC")"},
      {normalizer, R"("normalizer": 3)", "normalizer should be an object"},
      {normalizer, R"("normalizer": )" + std::string(100000, '['), "nests deeper"},
      {R"("post_processor": null)", R"("post_processor": {"type": "BertProcessing"})", "Bert"},
      {R"("post_processor": null)",
       R"("post_processor": {"type": "TemplateProcessing", "special_tokens": {"b": {"ids": [6]}},
                             "single": [{"SpecialToken": {"id": "b"}}, {"Sequence": {}}]})",
       "ids[0] is 6"},
      {"ByteLevel", "WordPiece", R"(decoder.type is "WordPiece")"},
      {"Split", "Whitespace", R"(pre_tokenizer.type is "Whitespace")"},
      {"Isolated", "Contiguous", "Contiguous"},
      {".+", "(", "parenthesis"},
      {".+", ".*", "empty string"},
      {".+", R"(\\w+)", R"(uses \w)"},
      {".+", "[a[b]]", "combines classes"},
      {R"("< s")", R"("<s")", "model.merges[0]"},
      {R"("<s >")", R"(["<s", ">", "s"])", "model.merges[1]"},
      {R"("< s")", "7", "model.merges[0]"},
      {R"("< s")", R"("s s")", R"(needs "ss")"},
      {R"("s": 1)", R"("s": 0)", "share id 0"},
      {R"("s": 1)", R"("<": 1)", "two ids"},
      {R"("s": 1)", R"("s": -1)", "id -1"},
      {R"("s": 1)", R"("s": 4000000000)", "id 4000000000"},
      {R"("s": 1)", R"("s": "1")", "not an integer"},
      {R"("id": 7)", R"("id": 2)", "share id 2"},
      {R"("id": 7)", R"("id": null)", "added_tokens[1].id"},
      {"vocab", "words", "model.vocab"},
      {"merges", "rules", "model.merges"},
      {R"("Isolated"}})", R"("Isol)", "not valid JSON"},
      {"{", "version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
      {kTiny, "[]", "should be an object"},
      {kTiny, "", "not valid JSON"},
  };
  for (const Case& c : cases) {
    EXPECT_THAT([&] { Tiny(c.from, c.to); }, Fails(ErrorCode::kBadInput, "tiny.json", c.named));
  }
}

TEST(StreamDecoder, ACharacterSplitOverTokensComesWhole) {
  const Tokenizer tokenizer = LoadFamily("llama2");
  StreamDecoder decoder(tokenizer, false);
  for (const char* byte : {"<0xF0>", "<0x9F>", "<0xA7>"}) {
    EXPECT_EQ(decoder.Push(tokenizer.Find(byte).value()), "");
  }
  EXPECT_EQ(decoder.Push(tokenizer.Find("<0xAD>").value()), "🧭");
  EXPECT_EQ(decoder.Finish(), "");
}

TEST(StreamDecoder, BytesThatMakeNoCharacterAreReplaced) {
  const Tokenizer tokenizer = LoadFamily("llama2");
  StreamDecoder decoder(tokenizer, false);
  const auto push = [&](const char* token) { return decoder.Push(tokenizer.Find(token).value()); };
  EXPECT_EQ(push("<0xFF>"), "\uFFFD");
  EXPECT_EQ(push("<0xE2>"), "");
  EXPECT_EQ(push("<0x82>"), "");
  EXPECT_EQ(push("a"), "\uFFFDa");
  EXPECT_EQ(push("<0xC3>"), "");
  EXPECT_EQ(decoder.Finish(), "\uFFFD");
}

TEST(StreamDecoder, SpecialTokensAndPaddingGiveNothingButMarkupShows) {
  const Tokenizer tokenizer = LoadFamily("qwen");
  StreamDecoder decoder(tokenizer, true);
  EXPECT_EQ(decoder.Push(tokenizer.Find("<|im_end|>").value()), "");
  EXPECT_EQ(decoder.Push(static_cast<int32_t>(tokenizer.size())), "");
  EXPECT_EQ(decoder.Push(-1), "");
  EXPECT_EQ(decoder.Push(tokenizer.Find("<think>").value()), "<think>");
}

TEST(StreamDecoder, OnlyTheStartOfATextLosesItsSpace) {
  const std::string metaspace =
      Replaced(FamilyJson("mistral"), R"("decoder":)",
               R"("decoder":{"type":"Metaspace","replacement":"▁"},"x":)");
  for (const std::string& json : {FamilyJson("mistral"), metaspace}) {
    const Tokenizer tokenizer = Tokenizer::FromJson(json, "mistral");
    const int32_t the = tokenizer.Find("▁the").value();
    StreamDecoder answer(tokenizer, true);
    EXPECT_EQ(answer.Push(tokenizer.Find("<s>").value()), "");
    EXPECT_EQ(answer.Push(the), "the");
    EXPECT_EQ(answer.Push(the), " the");
    EXPECT_EQ(StreamDecoder(tokenizer, false).Push(the), " the");
  }
}

}  // namespace
}  // namespace longhaul::testing
