// Exit codes, interrupts, and output that fails or could do harm.
#include <csignal>

#include "tests/engine/cli/program.h"

namespace longhaul::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST_F(Program, BadInputIsNamedAndExitsWithTwo) {
  dir_.Write("photo.png", std::string("\x89PNG\r\n\x1A\n\0\0\0\rIHDR\0\0\0\1", 20));
  for (const auto& bad : std::vector<std::pair<Words, std::string>>{
           {{"ask", "--frobnicate", "q"}, "--frobnicate"},
           {{"ask", "--set", "cache.hots=1GiB", "q"}, "cache.host"},
           {{"ask", "--device", "cuda:999", "q"}, "model.device is \"cuda:999\", but"},
           {{"ask", "-m", "./absent", "q"}, "absent"},
           {{"ask", "-m", "page.txt", "q"}, "page.txt"},
           {{"ask", "-f", "photo.png", "q"}, "photo.png"},
           {{"tokenize", "-f", "tiny"}, "tiny"}}) {
    const Outcome outcome = Run(bad.first);
    ExpectFailure(outcome, 2, bad.second);
    EXPECT_EQ(outcome.out, "");
  }
}

TEST_F(Program, QuickChecksComeBeforeTheModelIsLookedFor) {
  std::filesystem::remove_all(dir_ / "tiny");
  dir_.Write("q.json", R"(["Who?", " "])");
  ExpectFailure(Run({"ask", " "}), 2, "the question is empty");
  ExpectFailure(Run({"ask", "caf\xE9"}), 2, "the question is not valid UTF-8");
  ExpectFailure(Run({"ask", "--questions", "q.json"}), 2, "q.json: item 2: the question is empty");
  ExpectFailure(Run({"ask", "-f", "page.txt", "-f", "absent.txt", "q"}), 2, "absent.txt");
  ExpectFailure(Run({"ask", "-f", "", "q"}), 2, "name is empty");
  ExpectFailure(Run({"ask", "-f", "-", "--questions", "-"}), 2, "only once");
  ExpectFailure(Run({"generate", "--prompt", ""}), 2, "the prompt is empty");
}

TEST_F(Program, WhatDoesNotFitExitsWithThree) {
  ExpectFailure(Run({"plan", "--tokens", "1099511627776"}), 3, "allowed");
  ExpectFailure(
      Run({"ask", "-f", "page.txt", "--set", "cache.host=1 block", "--set", "cache.disk=0", "q"}),
      3, "cache.");
}

TEST_F(Program, BrokenWeightsExitWithOne) {
  WriteTinyModel({.nan_tensor = "model.norm.weight"}, dir_ / "tiny");
  ExpectFailure(Run({"generate", "--prompt", "a"}), 1, "not finite");
}

TEST_F(Program, AnInterruptWhileAnsweringExitsWith130) {
  for (const int signal : {SIGINT, SIGTERM}) {
    Channel out;
    Child child(dir_.path(), WithConfig(kEndless), {.out_fd = out.ends[1]});
    out.Close(1);
    ASSERT_NE(out.Read(), "");
    child.Signal(signal);
    const Outcome outcome = child.Wait();
    EXPECT_EQ(outcome.code, 130);
    EXPECT_THAT(outcome.err, ::testing::EndsWith("interrupted\n"));
  }
}

TEST_F(Program, OneInterruptEndsAWaitForStandardInput) {
  for (const Words& words : {Words{"ask", "-f", "-", "q"}, Words{"ask", "--questions", "-"}}) {
    Channel in;
    Child child(dir_.path(), WithConfig(words), {.in_fd = in.ends[0]});
    // More than the pipe holds, so the write returns only once the program is reading.
    const std::string text(fcntl(in.ends[1], F_GETPIPE_SZ) + 1, 'a');
    in.Close(0);
    ASSERT_EQ(write(in.ends[1], text.data(), text.size()), text.size());
    child.Signal(SIGINT);
    EXPECT_EQ(child.Wait().code, 130);
  }
}

TEST_F(Program, AFailedWriteToStdoutIsAnErrorAndNoSignal) {
  Channel out;
  out.Close(0);
  ExpectFailure(Run(kEndless, {.out_fd = out.ends[1]}), 1, "standard output");
  for (const char* setup : {"exec >/dev/full", "exec >&-", "ulimit -f 1"}) {
    ExpectFailure(Run({"tokenize", "-f", "page.txt"}, {.shell_setup = setup}), 1,
                  "standard output");
  }
}

TEST_F(Program, ATerminalGetsNoControlCharactersFromTheModel) {
  Words words = kEndless;
  words.back() = "1500";
  ASSERT_THAT(Run(words).out, HasSubstr("\x1b"));

  Channel terminal(true);
  Child child(dir_.path(), WithConfig(words), {.out_fd = terminal.ends[1]});
  terminal.Close(1);
  std::string shown;
  for (std::string more; !(more = terminal.Read()).empty();) shown += more;
  EXPECT_EQ(child.Wait().code, 0);
  EXPECT_THAT(shown, HasSubstr("\\u001b"));
  EXPECT_THAT(shown, Not(HasSubstr("\x1b")));
}

}  // namespace
}  // namespace longhaul::testing
