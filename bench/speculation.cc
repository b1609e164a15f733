// The two runs of a question follow each other, in turns first, so that a noisy machine moves both.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <set>
#include <vector>

#include "bench/benchmarks.h"
#include "bench/measure.h"
#include "engine/api/blocking.h"
#include "io/checksum.h"

namespace longhaul::bench {
namespace {

constexpr std::array kQuestions = {"Why is the sky blue?",
                                   "How do I make a vegetable soup?",
                                   "What were the main causes of the First World War?",
                                   "Write a Python function that checks whether a number is prime.",
                                   "What is the difference between a virus and a bacterium?",
                                   "Write a short email asking my landlord to repair the heating.",
                                   "How does compound interest work?",
                                   "What should I see on a weekend in Rome?",
                                   "How can I sleep better?",
                                   "Explain what a hash table is.",
                                   "Why do leaves change colour in autumn?",
                                   "What is the plot of Romeo and Juliet?"};

constexpr std::array kStorySubjects = {
    "a lighthouse", "two rival bakers", "a lost glove",     "a night train",
    "a beekeeper",  "an empty theatre", "a flooded valley", "a clock that runs backwards",
    "a map maker",  "a stubborn goat",  "the last ferry",   "a letter that came late"};

struct Question {
  std::string kind;
  std::string text;
};

// Swaps two letters in every fourth long word.
std::string Misspelt(std::string_view paragraph) {
  std::string text(paragraph);
  int letters = 0;
  int words = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    letters = text[at] >= 'a' && text[at] <= 'z' ? letters + 1 : 0;
    if (letters == 7 && ++words % 4 == 0) std::swap(text[at - 2], text[at - 3]);
  }
  return text;
}

// Quotes and edits in turn, of the first paragraph of middling length after each of some evenly
// spaced places.
std::vector<Question> CopyingQuestions(std::string_view text, int count) {
  constexpr size_t kShortest = 450;
  constexpr size_t kLongest = 1200;
  constexpr size_t kOpeningBytes = 80;
  std::vector<Question> questions;
  for (int i = 0; i < count; ++i) {
    std::string_view paragraph;
    size_t gap = text.find("\n\n", text.size() * (i + 1) / (count + 1));
    while (paragraph.size() < kShortest || paragraph.size() > kLongest) {
      const size_t end = gap == text.npos ? gap : text.find("\n\n", gap + 2);
      if (end == text.npos) {
        throw Error(
            ErrorCode::kBadInput,
            fmt::format("the text has too few paragraphs of {} to {} bytes", kShortest, kLongest));
      }
      paragraph = text.substr(gap + 2, end - gap - 2);
      gap = end;
    }
    const std::string_view opening = paragraph.substr(0, paragraph.find(' ', kOpeningBytes));
    if (i % 2 == 0) {
      questions.push_back(
          {"quote", fmt::format("One paragraph of the text above begins \"{}\". Copy that whole "
                                "paragraph exactly, word for word.",
                                opening)});
    } else {
      questions.push_back(
          {"edit", fmt::format("Here is a paragraph of the text above, with spelling mistakes:\n\n"
                               "{}\n\nCopy that paragraph, with its spelling corrected.",
                               Misspelt(paragraph))});
    }
  }
  return questions;
}

std::vector<Question> MakeQuestions(const std::string& text, const SpeculationOptions& options) {
  if (options.task == "copy") return CopyingQuestions(text, options.questions);
  std::vector<Question> questions;
  questions.reserve(options.questions);
  for (int i = 0; i < options.questions; ++i) {
    questions.push_back(
        {options.task, options.task == "questions"
                           ? kQuestions.at(i)
                           : fmt::format("Write a story about {}.", kStorySubjects.at(i))});
  }
  return questions;
}

// The share of an answer that repeats its own earlier runs of tokens. A model that is stuck in a
// loop would flatter any drafter.
double Looping(const std::vector<int32_t>& tokens) {
  constexpr size_t kRun = 8;
  std::set<std::vector<int32_t>> seen;
  int repeats = 0;
  for (size_t i = 0; i + kRun <= tokens.size(); ++i) {
    repeats += seen.emplace(&tokens[i], &tokens[i] + kRun).second ? 0 : 1;
  }
  return repeats / static_cast<double>(std::max<size_t>(1, tokens.size()));
}

struct Totals {
  void Add(const Answer& plain, const Answer& drafted) {
    const auto count = static_cast<double>(plain.tokens.size()) - 1;
    if (count <= 0) return;
    tokens += count;
    plain_s += count / plain.stats.decode_tokens_per_s;
    drafted_s += count / drafted.stats.decode_tokens_per_s;
  }

  double tokens = 0;
  double plain_s = 0;
  double drafted_s = 0;
};

}  // namespace

void RunSpeculation(Session& session, const SpeculationOptions& options) {
  constexpr double kMostLooping = 0.2;
  const std::string text = options.task == "copy" ? session.RequireText() : "";
  const std::string key =
      session.Key(fmt::format("{} {} {}", options.task, options.tokens, options.questions));
  if (session.Repeats(key)) return;
  Config own = session.config;
  own.sampling.max_tokens = std::min<int64_t>(own.sampling.max_tokens, 128);
  if (options.task == "stories" && own.sampling.temperature == 0) own.sampling.temperature = 1;
  const std::string document =
      text.empty() ? "" : text.substr(0, BytesOfTokens(own, text, options.tokens));
  const std::vector<Question> questions = MakeQuestions(document, options);

  Core core(own, session.monitor);
  const PinnedText context = ReadText(core, Document::FromText(document, "text"));
  fmt::print("{}\n{:10}{:>7}{:>8}{:>8}{:>7}{:>9}{:>9}{:>8}  {:16}  answer\n",
             core.model.setup().files->name(), "", "tokens", "plain/s", "spec/s", "ratio",
             "drafted", "accepted", "loops", "logprobs");
  std::map<std::string, Totals> totals;
  for (size_t i = 0; i < questions.size(); ++i) {
    std::array<Answer, 2> answers;
    for (const size_t run : {i / 2 % 2, 1 - i / 2 % 2}) {
      core.worker.speculator().set_paused(run == 0);
      answers[run] = Ask(core, context, questions[i].text);
    }
    const auto& [plain, drafted] = answers;
    if (plain.tokens != drafted.tokens || plain.logprobs != drafted.logprobs) {
      throw Error(ErrorCode::kNumeric, fmt::format("speculation changed answer {}", i + 1));
    }
    const double looping = Looping(plain.tokens);
    if (looping <= kMostLooping) {
      totals[questions[i].kind].Add(plain, drafted);
      if (options.task == "copy") totals["both"].Add(plain, drafted);
    }
    std::string shown = plain.text.substr(0, plain.text.find(' ', 50));
    std::replace(shown.begin(), shown.end(), '\n', ' ');
    fmt::print("{:10}{:7}{:8.1f}{:8.1f}{:7.2f}{:9}{:9}{:7.0f}%  {:016x}  {}\n", questions[i].kind,
               plain.tokens.size(), plain.stats.decode_tokens_per_s,
               drafted.stats.decode_tokens_per_s,
               drafted.stats.decode_tokens_per_s / plain.stats.decode_tokens_per_s,
               drafted.stats.drafted, drafted.stats.accepted, 100 * looping,
               Checksum(std::as_bytes(std::span(plain.logprobs))), shown);
    std::fflush(stdout);
  }
  fmt::print("in all, without answers that loop for more than {:.0f}%:\n", 100 * kMostLooping);
  for (const auto& [kind, total] : totals) {
    fmt::print("{:10}{:7.0f}{:8.1f}{:8.1f}{:7.2f}\n", kind, total.tokens,
               total.tokens / total.plain_s, total.tokens / total.drafted_s,
               total.plain_s / total.drafted_s);
  }
  Row row = {{"task", options.task}};
  for (const auto& [kind, total] : totals) {
    row.emplace_back(kind + "_plain_tokens_per_s", total.tokens / total.plain_s);
    row.emplace_back(kind + "_ratio", total.plain_s / total.drafted_s);
  }
  session.journal.Add("speculation", key, row);
  const StepCost& cost = core.worker.speculator().cost();
  fmt::print("a step's time as it was learnt, against that of one row:");
  for (const int rows : {2, 4, 8, 16}) {
    fmt::print(" {:.2f} for {}{}", cost.Seconds(rows) / cost.Seconds(1), rows,
               rows < 16 ? "," : "\n");
  }
}

}  // namespace longhaul::bench
