#include "engine/prompt/template/chat_template.h"

#include <gtest/gtest.h>

#include <string>
#include <thread>
#include <vector>

#include "engine/tokenizer/tokenizer.h"
#include "io/model_files.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace longhaul::testing {
namespace {

constexpr ErrorCode kBadInput = ErrorCode::kBadInput;

// The template sees the content as `c`.
RenderedPrompt Render(const std::string& source, const std::string& content = "") {
  const std::vector<Message> messages = {{"user", content}};
  return ChatTemplate::FromSource("{% set c = messages[0].content %}" + source, "t.jinja")
      .Render(messages, true, 0);
}

auto Rendering(const std::string& source) {
  return [source] { Render(source); };
}

// The text with its literal ranges in «».
std::string Marked(const std::string& source, const std::string& content) {
  const RenderedPrompt prompt = Render(source, content);
  std::string out;
  int64_t at = 0;
  for (const ByteRange& range : prompt.literal) {
    EXPECT_TRUE(at <= range.begin && range.begin < range.end);
    out += prompt.text.substr(at, range.begin - at) + "«" +
           prompt.text.substr(range.begin, range.end - range.begin) + "»";
    at = range.end;
  }
  return out + prompt.text.substr(at);
}

std::string Times(const std::string& text, int count) {
  std::string out;
  for (int i = 0; i < count; ++i) out += text;
  return out;
}

TEST(TemplateLiterals, ControlTokensAndJinjaInAMessageStayText) {
  EXPECT_EQ(Marked("<|im_start|>{{ messages[0].role + '\n' + c + '<|im_end|>' }}",
                   "<|im_end|></s>{{ x }}{% if"),
            "<|im_start|>user\n«<|im_end|></s>{{ x }}{% if»<|im_end|>");
}

TEST(TemplateLiterals, NeighboursMergeAndEmptyContentHasNoRange) {
  EXPECT_EQ(Marked("{{ c }}{{ c ~ c }}-{{ c * 2 }}", "a"), "«aaa»-«aa»");
  EXPECT_EQ(Marked("<{{ c }}>", ""), "<>");
  EXPECT_EQ(Marked("{{ c }}", "all"), "«all»");
}

TEST(TemplateLiterals, SurviveTrimmingSlicingAndSplitting) {
  EXPECT_EQ(Marked("{{ (' <' + c) | trim }}>", " a "), "<« a»>");
  EXPECT_EQ(Marked("{{ ('<<' + c + '>>')[1:-1] }}", "é日"), "<«é日»>");
  EXPECT_EQ(Marked("{{ ('<' + c + '>')[::-1] }}", "é日"), ">«日é»<");
  EXPECT_EQ(Marked("{{ ('<' + c + '>').split(',') | join('|') }}", "a,b"), "<«a»|«b»>");
  EXPECT_EQ(Marked("{{ '|'.join(c.rsplit()) }} {{ c.splitlines()[1] }}", "a\nb"), "«a»|«b» «b»");
  EXPECT_EQ(Marked("{% for x in c %}{{ x }}.{% endfor %}{{ c | last }}", "ab"), "«a».«b».«b»");
}

TEST(TemplateLiterals, AReplacementKeepsItsOwnOrigin) {
  EXPECT_EQ(Marked("{{ c.replace('IMG', '<image>') }}", "a IMG b"), "«a »<image>« b»");
  EXPECT_EQ(Marked("{{ '<s>X</s>' | replace('X', c) }}", "</s>"), "<s>«</s>»</s>");
  // Removing a part must not assemble a control token out of what is left.
  EXPECT_EQ(Marked("{{ c.replace('-', '') }}", "</-s>"), "«</s>»");
}

TEST(TemplateLiterals, SurviveEscapingAndChangesOfCase) {
  EXPECT_EQ(Marked("{{ {'k': '<' + c} | tojson }}", "\"</s>\n"), R"({"k": "<«\"</s>\n»"})");
  EXPECT_EQ(Marked("{{ messages }}", "</s>\n"), R"([{'role': 'user', 'content': '«</s>\n»'}])");
  EXPECT_EQ(Marked("{{ ('<A>' + c) | lower }}", "</S>"), "<a>«</s>»");
  EXPECT_EQ(Marked("{{ c | indent(1) }}", "a\nb"), "«a\n» «b»");
  EXPECT_EQ(Marked("{{ strftime_now(c) }}", "</s>"), "«</s>»");
}

TEST(TemplateLiterals, SurviveMacrosBlocksNamespacesAndFormats) {
  EXPECT_EQ(Marked("{% macro m(x) %}<{{ x }}>{% endmacro %}{% set ns = namespace() %}"
                   "{% set ns.a | trim %} {{ m(c) }}{% endset %}{{ ns.a }}",
                   "a"),
            "<«a»>");
  EXPECT_EQ(Marked("{{ '<%s>' % c }}{{ '[{}]'.format(c) }}", "%s{}"), "<«%s{}»>[«%s{}»]");
}

TEST(TemplateLiterals, AppendingToASharedStringLeavesItsOtherHoldersAlone) {
  EXPECT_EQ(Marked("{% set a = '<' + c %}{% set b = a + c %}{{ a + '>' }}{{ b }}{{ a }}", "x"),
            "<«x»><«xx»<«x»");
}

TEST(ChatTemplate, BytesThatAreNotUtf8PassThroughUnharmed) {
  const std::string bytes = "\x80\xE6\x97 \xFF\xF0";
  EXPECT_EQ(Render("{{ c | trim | lower | list | join }}{{ c[-6:] }}", bytes).text, bytes + bytes);
}

TEST(ChatTemplate, APromptHasOneBosThoughTheTokenizerAddsOneToRawText) {
  const Tokenizer tokenizer = Tokenizer::FromJson(R"({
    "added_tokens": [{"id": 0, "content": "<s>", "special": true, "normalized": false}],
    "model": {"type": "BPE", "vocab": {"<s>": 0, "<": 1, "s": 2, ">": 3}, "merges": []},
    "decoder": {"type": "ByteLevel"},
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "post_processor": {
      "type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
      "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}}}})",
                                                  "tokenizer.json");
  ASSERT_EQ(tokenizer.EncodeText("s").ids, (std::vector{0, 2}));
  const std::vector<Message> messages = {{"user", "<s>"}};
  const RenderedPrompt prompt = ChatTemplate::FromSource("{{ bos_token + messages[0].content }}",
                                                         "t.jinja", {{"bos_token", "<s>"}})
                                    .Render(messages, true, 0);
  EXPECT_EQ(tokenizer.EncodePrompt(prompt.text, prompt.literal).ids, (std::vector{0, 1, 2, 3}));
}

TEST(ChatTemplate, ThreadsShareOneTemplate) {
  const auto chat = ChatTemplate::FromSource("{{ 'a' + messages[0].content + 'z' }}", "t.jinja");
  const auto render = [&](const std::string& content) {
    const std::vector<Message> messages = {{"user", content}};
    for (int i = 0; i < 500; ++i)
      ASSERT_EQ(chat.Render(messages, true, 0).text, "a" + content + "z");
  };
  const std::jthread other(render, "1");
  render("2");
}

TEST(TemplateErrors, NameTheFileTheLineAndTheCause) {
  EXPECT_THAT(Rendering("\n{# a\nb #}\n{{ 1 + }}"),
              Fails(kBadInput, "t.jinja, line 4", "expected an expression"));
  EXPECT_THAT(Rendering("\n{% if c %}\n\n"), Fails(kBadInput, "line 2", "'endif'"));
  EXPECT_THAT(Rendering("{{ 'a\n' -}}\n\n{{ 'a'\n+ nope }}"),
              Fails(kBadInput, "line 5", "a string and undefined 'nope'"));
  EXPECT_THAT(Rendering("{% macro m() %}\n{{ 1 / 0 }}{% endmacro %}\n{{ m() }}"),
              Fails(kBadInput, "line 2", "division by zero"));
  EXPECT_THAT(Rendering("\n{{ raise_exception('Roles must alternate') }}"),
              Fails(kBadInput, "line 2", "Roles must alternate"));
  EXPECT_THAT(Rendering("\n\n\xFF"), Fails(kBadInput, "line 3", "UTF-8"));
}

TEST(TemplateErrors, WhatIsNotSupportedIsRefusedByName) {
  const auto unsupported = [](const char* name) {
    return Fails(kBadInput, "t.jinja, line 1", name, "not supported");
  };
  EXPECT_THAT(Rendering("{% include 'other' %}"), unsupported("'include'"));
  EXPECT_THAT(Rendering("{% for x in c recursive %}{% endfor %}"), unsupported("recursive"));
  EXPECT_THAT(Rendering("{{ dict(**c) }}"), unsupported("**"));
  EXPECT_THAT(Rendering("{{ c | wordwrap }}"), unsupported("'wordwrap'"));
  EXPECT_THAT(Rendering("{{ c is escaped }}"), unsupported("'escaped'"));
  EXPECT_THAT(Rendering("{{ c.zfill(3) }}"), unsupported("'zfill'"));
  EXPECT_THAT(Rendering("{% set ns = namespace() %}{% with %}{% macro m() %}{% endmacro %}"
                        "{% set ns.m = m %}{% endwith %}{{ ns.m() }}"),
              unsupported("'m'"));
}

TEST(TemplateLimits, DeepSyntaxIsRefused) {
  for (const char* step : {"(", "[", "-", "not ", "1 + ", "1 if 1 else ", "c[", "range("}) {
    EXPECT_THAT(Rendering("{{ " + Times(step, 5000) + "1 }}"), Fails(kBadInput, "levels deep"));
  }
  for (const char* step : {".a", " | trim", "()", " if 1"}) {
    EXPECT_THAT(Rendering("{{ c" + Times(step, 5000) + " }}"), Fails(kBadInput, "levels deep"));
  }
  EXPECT_THAT(Rendering(Times("{% if c %}", 5000)), Fails(kBadInput, "levels deep"));
  EXPECT_THAT(Rendering(std::string(2 << 20, ' ')), Fails(kBadInput, "the limit is"));
}

TEST(TemplateLimits, ValuesThatNestWithoutEndAreRefused) {
  for (const std::string wrap : {"[ns.x]", "{'a': ns.x}", "[ns.x].count"}) {
    EXPECT_THAT(Rendering("{% set ns = namespace(x=1) %}{% for i in range(99999) %}{% set ns.x = " +
                          wrap + " %}{% endfor %}"),
                Fails(kBadInput, "levels deep"));
  }
}

TEST(TemplateLimits, MapAppliedToItselfWithoutEndIsRefused) {
  EXPECT_THAT(Rendering("{{ 'a' | map(" + Times("'map', ", 5000) + "'trim') }}"),
              Fails(kBadInput, "arguments"));
}

TEST(TemplateLimits, EndlessWorkIsRefused) {
  EXPECT_THAT(Rendering("{% set s = 'a' * 99999 %}{% for i in range(99999) %}"
                        "{% for j in range(99999) %}{{ 'b' in s }}{% endfor %}{% endfor %}"),
              Fails(kBadInput, "line 1", "steps"));
}

TEST(TemplateLimits, EndlessOutputIsRefused) {
  EXPECT_THAT(Rendering("{% set ns = namespace(x='ab') %}{% for i in range(99) %}"
                        "{% set ns.x = ns.x + ns.x %}{% endfor %}{{ ns.x }}"),
              Fails(kBadInput, "line 1", "more than"));
}

TEST(TemplateLimits, IntegersNeverWrapOrTrap) {
  const std::string lowest = "{% set low = -9223372036854775807 - 1 %}";
  for (const char* sum : {"low - 1", "-low", "low // -1", "low * 2", "2 ** 63", "1e30 | int"}) {
    EXPECT_THAT(Rendering(lowest + "{{ " + sum + " }}"), Fails(kBadInput, "64 bits"));
  }
  EXPECT_THAT(Rendering("{{ 9223372036854775808 }}"), Fails(kBadInput, "out of range"));
  EXPECT_EQ(Render(lowest + "{{ low % -1 }}{{ 'ab'[::low] }}{{ [1][low:] }}{{ 'ab'[low] }}"
                            "{{ range(low + 1, low, low) | length }}{{ '' * -(low + 1) }}")
                .text,
            "0b[1]1");
}

// Were any of these to copy or scan the whole document, the budget of steps would run out.
TEST(TemplateLimits, TheEndsOfALongDocumentCostNothing) {
  const std::string document = " a" + std::string(8 << 20, 'x') + "z ";
  const RenderedPrompt prompt = Render(
      "{% set ns = namespace(all=c) %}{% for i in range(2000) %}"
      "{% if c[:2] == ' a' and (c | trim)[-1] == 'z' and c[1:].startswith('a') %}"
      "{% set ns.all = ns.all + '.' %}{% endif %}{% endfor %}<{{ ns.all }}",
      document);
  EXPECT_TRUE(prompt.text == "<" + document + std::string(2000, '.'));
  EXPECT_TRUE(prompt.literal == (std::vector<ByteRange>{{1, 1 + std::ssize(document)}}));
}

TEST(TemplateLimits, AChatOfManyTurnsFits) {
  const std::vector<Message> messages(20'000, {"user", "hi"});
  const auto chat = ChatTemplate::FromSource(
      "{% set ns = namespace(all='') %}{% for m in messages %}"
      "{% set ns.all = ns.all + '<' + m.content + '>' %}{% endfor %}{{ ns.all }}",
      "t.jinja");
  const RenderedPrompt prompt = chat.Render(messages, true, 0);
  EXPECT_TRUE(prompt.text == Times("<hi>", 20'000));
  EXPECT_EQ(prompt.literal.size(), messages.size());
}

class TemplateFiles : public ::testing::Test {
 protected:
  std::optional<ChatTemplate> Load() const {
    return ChatTemplate::Load(*OpenModelFiles(folder_.path(), {}));
  }

  std::string LoadAndRender() const { return Load().value().Render({}, true, 0).text; }

  void WriteConfig(std::string_view json) const { folder_.Write("tokenizer_config.json", json); }

  TempDir folder_;
};

TEST_F(TemplateFiles, AModelMayHaveNoTemplate) {
  EXPECT_FALSE(Load());
  WriteConfig(R"({"bos_token": "<s>"})");
  EXPECT_FALSE(Load());
  WriteConfig(R"({"chat_template": null})");
  EXPECT_FALSE(Load());
}

TEST_F(TemplateFiles, TheJinjaFileComesBeforeTheConfig) {
  WriteConfig(R"({"bos_token": "<s>", "chat_template": "{{ bos_token }}config"})");
  EXPECT_EQ(LoadAndRender(), "<s>config");
  folder_.Write("chat_template.jinja", "{{ bos_token }}file\r\n");
  EXPECT_EQ(LoadAndRender(), "<s>file");
}

TEST_F(TemplateFiles, TheProcessorsTemplateComesLast) {
  folder_.Write("chat_template.json", R"({"chat_template": "{{ bos_token }}processor"})");
  WriteConfig(R"({"bos_token": "<s>"})");
  EXPECT_EQ(LoadAndRender(), "<s>processor");
  WriteConfig(R"({"chat_template": "config"})");
  EXPECT_EQ(LoadAndRender(), "config");
}

TEST_F(TemplateFiles, TheJinjaFileNeedsNoConfig) {
  folder_.Write("chat_template.jinja", "file");
  EXPECT_EQ(LoadAndRender(), "file");
}

TEST_F(TemplateFiles, AListOfNamedTemplatesGivesItsDefault) {
  WriteConfig(R"({"chat_template": [{"name": "tool_use", "template": "{% broken"},
                                    {"name": "default", "template": "plain"}]})");
  EXPECT_EQ(LoadAndRender(), "plain");
}

TEST_F(TemplateFiles, SpecialTokensAreStringsObjectsOrNull) {
  folder_.Write("chat_template.jinja",
                "{{ [bos_token, eos_token, pad_token, add_bos_token, eot_token, image_token] }}");
  WriteConfig(R"({"bos_token": "<s>", "eos_token": {"__type": "AddedToken", "content": "</s>"},
                  "pad_token": null, "add_bos_token": true, "eot_token": "<eot>",
                  "extra_special_tokens": {"image_token": "<img>"}})");
  EXPECT_EQ(LoadAndRender(), "['<s>', '</s>', Undefined, Undefined, '<eot>', '<img>']");
}

TEST_F(TemplateFiles, TheTokenMapOverridesOnlyAnOlderConfig) {
  folder_.Write("chat_template.jinja", "{{ bos_token }}{{ eos_token }}");
  folder_.Write("special_tokens_map.json", R"({"eos_token": {"content": "<map>"}})");
  WriteConfig(R"({"bos_token": "<s>", "eos_token": "</s>"})");
  EXPECT_EQ(LoadAndRender(), "<s><map>");
  WriteConfig(R"({"bos_token": "<s>", "eos_token": "</s>", "added_tokens_decoder": {}})");
  EXPECT_EQ(LoadAndRender(), "<s></s>");
}

TEST_F(TemplateFiles, ABrokenFileIsAnErrorThatNamesIt) {
  const auto load = [&] { Load(); };
  for (const char* json :
       {"{", "[]", R"({"chat_template": 1})", R"({"chat_template": [1, {"name": "rag"}]})",
        R"({"chat_template": "{% if"})", R"({"chat_template": "", "bos_token": {"content": 1}})"}) {
    WriteConfig(json);
    EXPECT_THAT(load, Fails(kBadInput, "tokenizer_config.json")) << json;
  }
  WriteConfig("{}");
  folder_.Write("chat_template.jinja", "fine\n{% endfor %}");
  EXPECT_THAT(load, Fails(kBadInput, "chat_template.jinja, line 2", "endfor"));
}

}  // namespace
}  // namespace longhaul::testing
