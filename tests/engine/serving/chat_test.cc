// Turns over a text, through the public API.
#include <gmock/gmock.h>

#include "longhaul/service.h"
#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace longhaul::testing {

namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class Chatting : public Rig {
 protected:
  Context Read() { return Engine(config, monitor).ReadText(Prose(400)); }
};

TEST_F(Chatting, ATurnSeesThoseBeforeAndOnlyItsOwnEndIsRead) {
  Context context = Read();
  Chat chat = context.StartChat();
  const Answer alone = context.Ask("Why?");
  EXPECT_TRUE(Identical(chat.Ask("Who?").logprobs, context.Ask("Who?").logprobs));
  const Answer second = chat.Ask("Why?");
  EXPECT_FALSE(Identical(second.logprobs, alone.logprobs));
  const Answer third = chat.Ask("When?");
  EXPECT_GT(third.cached_tokens, second.cached_tokens);
  const int64_t last_turn = std::ssize("Why?>\n<assistant\n" + second.text + ">\n<user\n");
  EXPECT_LT(third.prompt_tokens - third.cached_tokens,
            last_turn + config.attention.reread_tokens + 48);
  EXPECT_THAT(third.sources, Not(IsEmpty()));
  chat.Restart();
  EXPECT_TRUE(Identical(chat.Ask("Why?").logprobs, alone.logprobs));

  SetCaches("2 blocks");
  config.cache.persist = true;
  Chat other = Read().StartChat();
  other.Ask("Who?");
  // A turn that is cut off has read the one before, and leaves nothing else.
  EXPECT_THROW(other.Ask("How?", [](auto) { throw Error(ErrorCode::kCancelled, ""); }), Error);
  other.Ask("Why?");
  EXPECT_TRUE(Identical(other.Ask("When?").logprobs, third.logprobs));
}

TEST_F(Chatting, EveryTurnHasTheLogitsThatAServiceGivesItsMessages) {
  config.cache.persist = true;
  Engine engine(config, monitor);
  Context book = engine.ReadAs("book", {dir.Write("book.txt", Prose(400))});
  Context nothing = engine.Read({});
  Service service(config, monitor);
  for (Context* context : {&book, &nothing}) {
    Chat chat = context->StartChat();
    Call call = {.context = context == &book ? "book" : ""};
    const std::vector<std::string> questions = {"Who found the kettle?", "And when?",
                                                Prose(1100, 2) + "\n\nWho lost a coat?", "Why?"};
    for (const std::string& question : questions) {
      const Answer answer = chat.Ask(question);
      call.messages.push_back({"user", question});
      const Answer served = service.Submit(call).Wait().front().result.answer;
      EXPECT_TRUE(Identical(answer.logprobs, served.logprobs))
          << call.context << call.messages.size();
      call.messages.push_back({"assistant", answer.text});
    }
  }
}

TEST_F(Chatting, ALongChatThatSpillsKeepsFewFilesOpenAndItsAnswers) {
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  config.sampling.max_tokens = 1;
  config.attention.reread_tokens = 0;
  Chat roomy = Read().StartChat();
  SetCaches("2 blocks");
  const auto before = descriptors();
  Chat tight = Read().StartChat();
  const auto each = descriptors() - before;
  ASSERT_GT(each, 0);
  for (int turn = 0; turn < 30; ++turn) {
    ASSERT_TRUE(Identical(tight.Ask("Who?").logprobs, roomy.Ask("Who?").logprobs)) << turn;
    ASSERT_LE(descriptors() - before, 16 * each) << turn;
  }
}

TEST_F(Chatting, AnAddedFileIsReadOntoTheEndAndLeavesTheContextAlone) {
  config.attention.copy_heads = 0;
  Context context = Read();
  const Answer before = context.Ask("ZQX?");
  Chat chat = context.StartChat();
  chat.Ask("Who?");
  EXPECT_THAT([&] { chat.Add({dir / "absent"}); }, Fails(ErrorCode::kBadInput, "absent"));
  const std::filesystem::path file = dir.Write("more.txt", "ZQX 7.\n" + Prose(200, 2));
  chat.Add({file});
  EXPECT_GT(chat.tokens(), context.tokens() + 200);
  EXPECT_THAT(chat.Ask("ZQX?").sources, Contains(Field(&Source::path, file)));
  EXPECT_TRUE(Identical(context.Ask("ZQX?").logprobs, before.logprobs));
}

// With one layer, how a text was read leaves no trace in its KV.
TEST_F(Chatting, AnExactQuestionGetsTheModelsOwnAttention) {
  Write({.layers = 1, .trained_tokens = 192});
  const Answer asked = Read().Ask("Who found it?", {}, {.exact_attention = true});
  EXPECT_THAT(asked.sources, Not(IsEmpty()));
  EXPECT_THAT(notices, ElementsAre(HasSubstr("exact past the 192 tokens")));
  config.attention.exact_tokens = AttentionSettings::kAll;
  config.attention.reread_tokens = 0;
  EXPECT_TRUE(Identical(asked.logprobs, Read().Ask("Who found it?").logprobs));
}

}  // namespace

}  // namespace longhaul::testing
