// What each command gives.
#include "tests/engine/cli/program.h"

namespace longhaul::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST_F(Program, TheUsersFileIsUnderAllElseAndTheDefaultModelUnderThat) {
  const auto run = [&](const Words& words) { return Child(dir_.path(), words).Wait(); };
  EXPECT_THAT(run({"generate", "--prompt", "a"}).err,
              HasSubstr("using HuggingFaceTB/SmolLM2-360M"));
  ExpectFailure(run({"plan", "-m", ""}), 2, "no model");
  dir_.Write(".config/longhaul/config.toml",
             "model.path = '../../tiny'\nsampling = {max_tokens = 3, ignore_eos = true}\ncache.dir "
             "= 'own'\n");
  EXPECT_EQ(json::parse(run({"generate", "--prompt", "a", "--json"}).out)["tokens"].size(), 3);
  EXPECT_EQ(One({"ask", "-f", "page.txt", "Why?"})["tokens"].size(), 8);
  EXPECT_TRUE(std::filesystem::exists(dir_ / ".config/longhaul/own"));
  dir_.Write(".config/longhaul/config.toml", "model.pth = 'x'\n");
  ExpectFailure(run({"doctor"}), 2, "config.toml:1: unknown setting");
}

TEST_F(Program, QuickWholeAndSummariseReadNothingAndAPlainAskNamesThem) {
  for (int line = 41; line <= 300; ++line) page_ += fmt::format("Café no. {} is open.\n", line);
  dir_.Write("long.txt", page_);
  EXPECT_EQ(One({"ask", "--quick", "-f", "long.txt", "Is no. 17 shut?"})["quick"], true);
  EXPECT_THAT(Run({"ask", "--whole", "-f", "long.txt", "How many are shut?"}).out,
              HasSubstr("40 places match"));
  EXPECT_EQ(One({"summarize"}, {.input = page_})["sources"].back()["last_line"], 300);
  EXPECT_EQ(One({"chat", "--quick", "-f", "long.txt"}, {.input = "Is no. 17 shut?\n"})["quick"],
            true);
  EXPECT_EQ(Run({"contexts", "list"}).out, "");
  EXPECT_THAT(Run({"ask", "-f", "page.txt", "List every café."}).err,
              HasSubstr("longhaul ask --whole"));
}

TEST_F(Program, BashCompletesCommandsOptionsAndNames) {
  ASSERT_EQ(Run({"read", "-f", "page.txt", "--name", "$(touch x) notes"}).code, 0);
  dir_.Write("try.sh", fmt::format(R"sh(longhaul() {{ '{}' "$@"; }}
      eval "$(longhaul completion bash)"
      try() {{ COMP_WORDS=(longhaul "$@"); COMP_CWORD=$#; _longhaul; echo "${{COMPREPLY[*]}}"; }}
      try summ; try ask --qui; try chat --context '')sh",
                                   LONGHAUL_PROGRAM));
  EXPECT_EQ(Child(dir_.path(), {}, {.shell_setup = "exec bash try.sh"}).Wait().out,
            "summarise\n--quick\n\\$\\(touch\\ x\\)\\ notes\n");
}

TEST_F(Program, AskGivesTheSameAnswerAsTextAndAsJson) {
  const Words ask = {"ask", "-f", "page.txt", "Is no. 17 shut?"};
  const json answer = One(ask);
  EXPECT_EQ(answer.at("tokens").size(), 8);
  EXPECT_EQ(answer.at("logprobs").size(), 8);
  EXPECT_EQ(answer.at("finish_reason"), "length");
  EXPECT_GT(answer.at("prompt_tokens"), page_.size());
  EXPECT_GT(answer.at("stats").at("host").at("peak_bytes"), 0);
  EXPECT_FALSE(answer.contains("prompt_logprobs"));

  const Outcome plain = Run(ask);
  EXPECT_EQ(plain.code, 0);
  EXPECT_EQ(plain.out, answer.at("text").get<std::string>() + "\n");
  EXPECT_THAT(plain.err, HasSubstr("--max-tokens"));
  const json& source = answer.at("sources").at(0);
  EXPECT_THAT(plain.err,
              HasSubstr(fmt::format("source: page.txt:{}-{}\n", source.at("first_line").dump(),
                                    source.at("last_line").dump())));
}

TEST_F(Program, AskNeedsNoFile) {
  const json answer = One({"ask", "Who?"});
  EXPECT_EQ(answer.at("tokens").size(), 8);
  EXPECT_EQ(answer.at("sources"), json::array());
}

TEST_F(Program, ADocumentsEncodingDoesNotChangeTheAnswer) {
  const Words ask = {"ask", "-f", "page.txt", "Which?"};
  const json expected = One(ask).at("logprobs");
  std::string crlf = "\xEF\xBB\xBF";
  std::string windows;
  for (const char c : page_) {
    if (c == '\n') crlf += '\r';
    crlf += c;
    if (c != '\xC3') windows += c == '\xA9' ? '\xE9' : c;
  }
  std::string utf16 = "\xFF\xFE";
  for (const char c : windows) utf16 += {c, '\0'};
  for (const std::string& bytes : {crlf, windows, utf16}) {
    dir_.Write("page.txt", bytes);
    EXPECT_EQ(One(ask).at("logprobs"), expected);
  }
}

TEST_F(Program, EachQuestionOfABatchGetsTheAnswerThatItGetsAlone) {
  const json who = One({"ask", "-f", "page.txt", "Who?"});
  const json why = One({"ask", "-f", "page.txt", "Why not?"});
  ASSERT_NE(who.at("logprobs"), why.at("logprobs"));
  for (const char* batch : {"\xEF\xBB\xBFWho?\r\n\r\nWhy not?\r\n", R"(["Who?", "Why not?"])",
                            "{\"question\": \"Who?\"}\n\"Why not?\""}) {
    const auto answers = RunJson({"ask", "-f", "page.txt", "--questions", "-"}, {.input = batch});
    ASSERT_EQ(answers.size(), 2);
    EXPECT_EQ(answers[0].at("logprobs"), who.at("logprobs"));
    EXPECT_EQ(answers[1].at("logprobs"), why.at("logprobs"));
  }
}

TEST_F(Program, ABadLineIsReportedInItsPlaceAndTheOthersAreAnswered) {
  const json who = One({"ask", "-f", "page.txt", "Who?"});
  dir_.Write("q.jsonl", "{\"question\": \n\"Who?\"\n\" \"\n\"Who?\"\n");
  Words ask = {"ask", "-f", "page.txt", "--questions", "q.jsonl", "--batch", "2"};
  const Outcome plain = Run(ask);
  ExpectFailure(plain, 2, "q.jsonl:3: the question is empty");
  EXPECT_THAT(plain.err, HasSubstr("2 of the 4 items got no answer"));
  EXPECT_EQ(plain.out, fmt::format("\n\n{0}\n\n\n\n{0}\n", who.at("text").get<std::string>()));

  ask.push_back("--json");
  std::istringstream out(Run(ask).out);
  std::vector<json> lines;
  for (std::string line; std::getline(out, line);) lines.push_back(json::parse(line));
  ASSERT_EQ(lines.size(), 4);
  EXPECT_THAT(lines[0].at("error"), HasSubstr("q.jsonl:1: not valid JSON"));
  EXPECT_THAT(lines[2].at("error"), HasSubstr("q.jsonl:3"));
  for (const int i : {1, 3}) EXPECT_EQ(lines[i].at("logprobs"), who.at("logprobs"));
}

TEST_F(Program, ADraftChangesOnlyTheCounters) {
  const json plain = One({"ask", "Who?", "--set", "speculation.mode=off"});
  const json drafted = One({"ask", "--draft", "tiny", "Who?", "--set", "speculation.mode=draft"});
  EXPECT_EQ(drafted.at("logprobs"), plain.at("logprobs"));
  EXPECT_EQ(plain.at("stats").at("drafted"), 0);
  EXPECT_GT(drafted.at("stats").at("accepted"), 0);
  EXPECT_THAT(Run({"plan", "--draft", "tiny"}).out, HasSubstr("  draft\n"));
}

TEST_F(Program, APromptMayComeFromAnywhere) {
  const json expected = One({"generate", "--prompt", page_}).at("logprobs");
  EXPECT_EQ(One({"generate", "--prompt-file", "page.txt"}).at("logprobs"), expected);
  EXPECT_EQ(One({"generate", "--prompt-file", "-"}, {.input = page_}).at("logprobs"), expected);
  dir_.Write("prompts.json", json::array({"first", page_}).dump());
  EXPECT_EQ(RunJson({"generate", "--prompts", "prompts.json"}).at(1).at("logprobs"), expected);
}

TEST_F(Program, APromptCanBeScoredWithoutGenerating) {
  const json answer =
      One({"generate", "--prompt", "abcde", "--prompt-logprobs", "--max-tokens", "0"});
  EXPECT_EQ(answer.at("prompt_tokens"), 5);
  EXPECT_EQ(answer.at("prompt_logprobs").size(), 4);
  EXPECT_EQ(answer.at("tokens"), json::array());
}

TEST_F(Program, TheSeedDecidesASampledAnswer) {
  const auto sample = [&](const char* seed) {
    return One({"generate", "--prompt", "a", "--temperature", "5", "--seed", seed}).at("tokens");
  };
  EXPECT_EQ(sample("1"), sample("1"));
  EXPECT_NE(sample("1"), sample("2"));
}

TEST_F(Program, TokenizeAndPlanNeedNoWeights) {
  ASSERT_TRUE(std::filesystem::remove(dir_ / "tiny/model.safetensors"));
  EXPECT_EQ(Run({"tokenize", "-f", "-"}, {.input = "ab"}).out, "97\n98\n");
  EXPECT_EQ(One({"tokenize", "-f", "-"}, {.input = "ab"}), json::parse(R"({"tokens": [97, 98]})"));

  EXPECT_GE(One({"plan", "-f", "page.txt"}).at("tokens"), page_.size() - 1);
  const json plan = One({"plan", "--tokens", "5000"});
  EXPECT_EQ(plan.at("tokens"), 5000);
  const Outcome table = Run({"plan", "--tokens", "5000"});
  EXPECT_THAT(table.out, HasSubstr("5,000 tokens"));
  int64_t sum = 0;
  for (const json& item : plan.at("memory")) {
    sum += item.at("bytes").get<int64_t>();
    EXPECT_THAT(table.out, HasSubstr(item.at("name").get<std::string>()));
  }
  EXPECT_EQ(plan.at("memory_bytes"), sum);
}

TEST_F(Program, DoctorChecksTheMachineAndNamesWhatFails) {
  std::vector<std::string> subjects;
  for (const json& finding : RunJson({"doctor"})) {
    EXPECT_TRUE(finding.at("ok")) << finding;
    subjects.push_back(finding.at("subject"));
  }
  EXPECT_THAT(subjects, ::testing::IsSupersetOf({"cpu", "disk", "i/o", "cpu check"}));

  const Outcome outcome =
      Run({"doctor", "--set", "cache.dir=page.txt/cache", "--device", "cuda:999"});
  ExpectFailure(outcome, 1, "2 of the checks failed");
  EXPECT_THAT(outcome.out, HasSubstr("disk       FAILED: "));
  EXPECT_THAT(outcome.out, HasSubstr("cpu check  agrees with the reference"));
}

TEST_F(Program, DoctorNeedsNeitherTheStoreNorATemporaryFolder) {
  dir_.Write("store/format", "longhaul store 7\n");
  const Outcome outcome = Run({"doctor", "--set", "cache.dir=store"},
                              {.shell_setup = "export TMPDIR=/dev/null/absent"});
  EXPECT_EQ(outcome.code, 0) << outcome.out << outcome.err;
  EXPECT_FALSE(std::filesystem::exists(dir_ / "store/lock"));
}

TEST_F(Program, APresetIsFoundByNameFromAnyFolder) {
  const auto planning = [&](const char* name) {
    return Child(dir_.path(), {"plan", "--config", name}).Wait();
  };
  ExpectFailure(planning("qwen2-7b"), 2, "Qwen/Qwen2-7B-Instruct");  // It is offline.
  ExpectFailure(planning("qwen"), 2, "the presets are");
}

TEST_F(Program, WhatIsPipedToAskIsItsText) {
  const json expected = One({"ask", "-f", "page.txt", "Which?"});
  Channel input;
  ASSERT_EQ(write(input.ends[1], page_.data(), page_.size()), page_.size());
  input.Close(1);
  EXPECT_EQ(One({"ask", "Which?"}, {.in_fd = input.ends[0]})["logprobs"], expected["logprobs"]);
  EXPECT_EQ(One({"ask", "Which?"}, {.input = page_})["logprobs"], expected["logprobs"]);
  EXPECT_LT(One({"ask", "Which?"}, {.in_fd = input.ends[0]})["prompt_tokens"], 30) << "it is empty";
}

TEST_F(Program, AskWithAFileLeavesStandardInputAlone) {
  Channel idle;
  EXPECT_EQ(Run({"ask", "-f", "page.txt", "Which?"}, {.in_fd = idle.ends[0]}).code, 0);
  ASSERT_EQ(write(idle.ends[1], "next\n", 5), 5);
  EXPECT_THAT(Run({"ask", "-f", "page.txt", "Which?"}, {.in_fd = idle.ends[0]}).err,
              HasSubstr("standard input is not read"));
  EXPECT_EQ(idle.Read(), "next\n");
}

TEST_F(Program, AskStopsALoopAndSaysSo) {
  const Outcome outcome =
      Run({"ask", "Which?", "--max-tokens", "600", "--set", "sampling.ignore_eos=false", "--set",
           "sampling.frequency_penalty=-10"});
  EXPECT_THAT(outcome.err, HasSubstr("only repeated itself"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("--max-tokens")));
}

}  // namespace
}  // namespace longhaul::testing
