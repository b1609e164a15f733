// Saved and named contexts, and chats.
#include <csignal>

#include "longhaul/engine.h"
#include "tests/engine/cli/program.h"

namespace longhaul::testing {
namespace {

using ::testing::HasSubstr;

TEST_F(Program, ASecondRunDoesNotReadTheTextAgain) {
  const Words ask = {"ask", "-f", "page.txt", "Who?"};
  const json first = One(ask);
  const json second = One(ask);
  EXPECT_EQ(second.at("logprobs"), first.at("logprobs"));
  EXPECT_EQ(first.at("cached_tokens"), 0);
  EXPECT_GT(second.at("cached_tokens"), page_.size() - 32);
}

TEST_F(Program, ANamedContextIsReadAskedRefreshedListedAndRemoved) {
  dir_.Write("my notes/é.txt", page_);
  const json read = One({"read", "-f", "my notes", "--name", "a book"});
  EXPECT_EQ(read.at("cached_tokens"), 0);
  const json asked = One({"ask", "--context", "a book", "Who?"});
  EXPECT_EQ(asked.at("logprobs"), One({"ask", "-f", "my notes", "Who?"}).at("logprobs"));
  EXPECT_EQ(asked.at("sources").at(0).at("path"), "my notes/é.txt");

  // From another folder, and with the model that it was read by.
  dir_.Write("my notes/ü.txt", "New.");
  const Outcome stale =
      Child(dir_.path(), {"ask", "--context", "a book", "--max-tokens", "1", "Who?"},
            {.shell_setup = "cd tiny"})
          .Wait();
  EXPECT_EQ(stale.code, 0) << stale.err;
  EXPECT_THAT(stale.err, HasSubstr("a file has changed: my notes/ü.txt"));
  const json refreshed = One({"read", "--refresh", "--name", "a book"});
  EXPECT_GT(refreshed.at("tokens"), read.at("tokens"));
  EXPECT_GT(refreshed.at("cached_tokens"), page_.size() - 32);

  EXPECT_THAT(Run({"contexts", "list"}).out,
              ::testing::ContainsRegex("a book .* ago .*/tiny +my notes"));
  EXPECT_EQ(Run({"contexts", "rm", "a book", "--unnamed"}).code, 0);
  EXPECT_THAT(RunJson({"contexts", "list"}), ::testing::IsEmpty());
  ExpectFailure(Run({"ask", "--context", "a book", "Who?"}), 2, "no context named \"a book\"");
  dir_.Write(".cache/longhaul/format", "longhaul store 7\n");
  ExpectFailure(Run({"ask", "-f", "page.txt", "Who?"}), 2, "format version 7");
  ExpectFailure(Run({"contexts", "list"}), 2, "format version 7");
}

TEST_F(Program, ANamedContextKeepsItsSettingsUnlessOthersAreGiven) {
  One({"read", "-f", "page.txt", "--name", "page", "--set", "cache.kv=q8"});
  const json kept = One({"ask", "--context", "page", "Who?"});
  EXPECT_GT(kept.at("cached_tokens"), page_.size() - 32);
  EXPECT_EQ(kept.at("logprobs"),
            One({"ask", "-f", "page.txt", "--set", "cache.kv=q8", "Who?"}).at("logprobs"));
  EXPECT_THAT(Run({"ask", "--context", "page", "--set", "cache.kv=auto", "Who?"}).err,
              HasSubstr("are read again"));
}

TEST_F(Program, AChatHasTheLogitsOfTheLibrarys) {
  const Words turns = {"Is no. 17 shut?", "And no. 3?", "Why?"};
  const std::vector<json> answers =
      RunJson({"chat", "-f", "page.txt"}, {.input = turns[0] + "\n" + turns[1] + "\n" + turns[2]});
  Config config = Config::FromFile(dir_ / "tiny.toml");
  config.cache.persist = false;
  Chat chat = Engine(config, {.on_notice = [](auto) {}}).ReadText(page_).StartChat();
  for (size_t i = 0; i < turns.size(); ++i) {
    EXPECT_EQ(answers.at(i).at("logprobs").get<std::vector<float>>(), chat.Ask(turns[i]).logprobs);
  }
}

TEST_F(Program, RemovingAContextThatIsInUseSaysWhatStays) {
  One({"read", "-f", "page.txt", "--name", "page"});
  Channel out;
  Child user(dir_.path(),
             WithConfig({"ask", "--context", "page", "--max-tokens", "100000", "--set",
                         "sampling.ignore_eos=true", "Who?"}),
             {.out_fd = out.ends[1]});
  out.Close(1);
  ASSERT_NE(out.Read(), "");
  EXPECT_THAT(Run({"contexts", "rm", "page"}).err,
              ::testing::ContainsRegex("removed \"page\"\n.*iB stays as .*is using it"));
  user.Signal(SIGINT);
  user.Wait();
  EXPECT_EQ(Run({"contexts", "rm", "--unnamed"}).err, "");
  EXPECT_THAT(RunJson({"contexts", "list"}), ::testing::IsEmpty());
}

TEST_F(Program, ChatTakesTurnsAndCommands) {
  const json alone = One({"ask", "-f", "page.txt", "Why?"});
  dir_.Write("more notes.txt", "More.");
  const Words chat = {"chat", "-f", "page.txt"};
  const std::vector<json> answers =
      RunJson(chat, {.input = "\xEF\xBB\xBFWhy?\r\n\nWhy?\n/new\nWhy?\n/exact Why?\n/new\n/add "
                              "'more notes.txt'\nWhy?"});
  ASSERT_EQ(answers.size(), 5);
  EXPECT_EQ(answers[0].at("logprobs"), alone.at("logprobs"));
  EXPECT_NE(answers[1].at("logprobs"), alone.at("logprobs"));
  EXPECT_EQ(answers[2].at("logprobs"), alone.at("logprobs"));
  EXPECT_EQ(answers[3].at("sources"), json::array());
  EXPECT_NE(answers[4].at("logprobs"), alone.at("logprobs"));

  const Outcome outcome = Run(chat, {.input = "/add absent\n/what\nWhy?\n/sources\n/quit\nWho?\n"});
  ExpectFailure(outcome, 2, "\"/what\" is not a command");
  EXPECT_EQ(outcome.out, alone.at("text").get<std::string>() + "\n");
  EXPECT_THAT(outcome.err, HasSubstr("source: page.txt:"));
}

TEST_F(Program, InAChatAnInterruptStopsTheAnswerAndNotTheProgram) {
  Channel in;
  Channel out;
  Child child(dir_.path(), WithConfig({"chat", "--temperature", "100", "--max-tokens", "200000"}),
              {.in_fd = in.ends[0], .out_fd = out.ends[1]});
  out.Close(1);
  const std::string_view lines = "Who?\n/sources\n";
  ASSERT_EQ(write(in.ends[1], lines.data(), lines.size()), lines.size());
  in.Close(1);
  ASSERT_NE(out.Read(), "");
  child.Signal(SIGINT);
  while (!out.Read().empty()) {
  }
  const Outcome outcome = child.Wait();
  EXPECT_EQ(outcome.code, 0);
  EXPECT_THAT(outcome.err, ::testing::ContainsRegex("stopped; that turn is forgotten\nno passage"));
}

TEST_F(Program, AskTellsOfALargeSaveAndHowToRemoveIt) {
  // A block takes 4 KiB on the disk however small it is.
  WriteTinyModel({.layers = 16, .hidden = 32, .intermediate = 32, .heads = 32, .kv_heads = 32},
                 dir_ / "tiny");
  const std::string err = Run({"ask", "-f", "page.txt", "Which?", "--set",
                               "attention.block_tokens=16", "--set", "attention.top_k=0", "--set",
                               "attention.reread_tokens=0", "--set", "attention.copy_heads=0"})
                              .err;
  ASSERT_THAT(err, ::testing::ContainsRegex("1[0-9.]+ MiB of KV was saved"));
  EXPECT_EQ(Run({"contexts", "rm", err.substr(err.find("contexts rm ") + 12, 16)}).code, 0);
  EXPECT_EQ(Run({"contexts", "list"}).out, "");
}

}  // namespace
}  // namespace longhaul::testing
