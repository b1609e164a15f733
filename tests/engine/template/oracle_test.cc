#include <gtest/gtest.h>

#include <ctime>

#include "engine/prompt/template/chat_template.h"
#include "tests/engine/template/recorded.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

// NOW of record.py.
std::time_t RecordedTime() {
  std::tm local{.tm_sec = 9,
                .tm_min = 5,
                .tm_hour = 14,
                .tm_mday = 7,
                .tm_mon = 2,
                .tm_year = 131,
                .tm_isdst = -1};
  return std::mktime(&local);
}

void ExpectAsRecorded(const RecordedCase& recorded) {
  SCOPED_TRACE(recorded.source);
  const auto parse = [&] {
    return ChatTemplate::FromSource(recorded.source, "t.jinja",
                                    {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
  };
  const auto fails = Fails(ErrorCode::kBadInput, "t.jinja, line ");
  if (recorded.group == "FailsToParse") {
    EXPECT_THAT(parse, fails);
    return;
  }
  const ChatTemplate chat = parse();
  const auto render = [&] {
    return chat.Render(recorded.messages, recorded.add_generation_prompt, RecordedTime()).text;
  };
  if (recorded.text) {
    EXPECT_EQ(render(), *recorded.text);
  } else {
    EXPECT_THAT(render, fails);
  }
}

class TemplateConstructs : public ::testing::TestWithParam<std::string> {};

TEST_P(TemplateConstructs, BehaveAsInTransformers) {
  int count = 0;
  for (const RecordedCase& recorded : ReadRecorded("constructs")) {
    if (recorded.group != GetParam()) continue;
    ExpectAsRecorded(recorded);
    ++count;
  }
  EXPECT_GT(count, 0);
}

INSTANTIATE_TEST_SUITE_P(Jinja, TemplateConstructs,
                         ::testing::Values("Whitespace", "Literals", "Operators", "Subscripts",
                                           "Loops", "Scopes", "Macros", "Tests", "Filters", "Json",
                                           "Methods", "FailsToParse", "FailsToRender"),
                         [](const auto& group) { return group.param; });

TEST(ChatTemplate, WholeConversationsRenderAsInTransformers) {
  const std::vector<RecordedCase> cases = ReadRecorded("chats");
  ASSERT_FALSE(cases.empty());
  for (const RecordedCase& recorded : cases) ExpectAsRecorded(recorded);
}

}  // namespace
}  // namespace longhaul::testing
