#include "bench/tasks/dataset.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <vector>

#include "bench/tasks/metrics.h"
#include "io/json.h"
#include "longhaul/error.h"

namespace longhaul::bench {
namespace {

using nlohmann::json;

struct Metric {
  std::string_view name;
  double (*score)(std::string_view, std::string_view);  // Null for classes.
};

constexpr Metric kF1 = {"F1", WordF1};
constexpr Metric kCharacterF1 = {"F1 by character", CharacterF1};
constexpr Metric kRouge = {"ROUGE-L", RougeL};
constexpr Metric kCharacterRouge = {"ROUGE-L by character", CharacterRougeL};
constexpr Metric kClass = {"accuracy", nullptr};
constexpr Metric kNumbers = {"accuracy", NumberShare};
constexpr Metric kFirstNumber = {"accuracy", FirstNumber};
constexpr Metric kLetter = {"accuracy", ChosenLetter};
constexpr Metric kCode = {"edit similarity", CodeSimilarity};

struct DatasetTask {
  std::string_view name;
  Metric metric;
  int64_t answer_tokens;
  std::string_view request;  // The line's own input goes in its braces.
  bool first_line = false;   // Only that is scored.
};

constexpr std::string_view kBriefly =
    "{}\nReply with the answer alone, in as few words as you can.";
constexpr std::string_view kBrieflyInChinese = "{}\n只用几个字作答。";
constexpr std::string_view kLikeTheExamples = "Complete this as the examples above do.\n\n{}";
constexpr std::string_view kNextLine = "{}\nWrite the next line of the code, and nothing else.";
constexpr std::string_view kByLetter = "{}\nReply with the letter of the right option.";

// The limits are the benchmarks' own, but for those of a few tokens, where a model that writes a
// digit a token or opens with a word would have no room.
constexpr auto kDatasetTasks = std::to_array<DatasetTask>({
    {"narrativeqa", kF1, 128, kBriefly},
    {"qasper", kF1, 128,
     "{}\nReply in as few words as you can. If the paper doesn't say, reply \"unanswerable\"."},
    {"multifieldqa_en", kF1, 64, kBriefly},
    {"multifieldqa_zh", kCharacterF1, 64, kBrieflyInChinese},
    {"hotpotqa", kF1, 32, kBriefly},
    {"2wikimqa", kF1, 32, kBriefly},
    {"musique", kF1, 32, kBriefly},
    {"dureader", kCharacterRouge, 128, "{}"},
    {"gov_report", kRouge, 512, "Sum up this report in about a page.{}"},
    {"qmsum", kRouge, 512, "{}\nReply in a few sentences, from the meeting above."},
    {"multi_news", kRouge, 512, "Sum up these articles in about a page.{}"},
    {"vcsum", kCharacterRouge, 512, "请概括这次会议。{}"},
    {"trec", kClass, 64, kLikeTheExamples, true},
    {"triviaqa", kF1, 32, kLikeTheExamples, true},
    {"samsum", kRouge, 128, kLikeTheExamples, true},
    {"lsht", kClass, 64, kLikeTheExamples, true},
    {"passage_count", kNumbers, 32,
     "Counting repeats once, how many paragraphs are there above? Reply with a number.{}"},
    {"passage_retrieval_en", kNumbers, 32,
     "{}\nWhich of the paragraphs above does that sum up? Reply with its number."},
    {"passage_retrieval_zh", kNumbers, 32, "{}\n这概括的是上面哪个段落？只写编号。"},
    {"lcc", kCode, 64, kNextLine},
    {"repobench-p", kCode, 64, kNextLine},
    {"longbench_v2", kLetter, 128, kByLetter},

    {"passkey", kFirstNumber, 32, "{}"},
    {"number_string", kFirstNumber, 32, "{}"},
    {"kv_retrieval", {"accuracy", HasWord}, 128, "{}"},
    {"longbook_sum_eng", {"ROUGE-Lsum", RougeLsum}, 1200, "Sum up this book."},
    {"longbook_choice_eng", kLetter, 40, kByLetter},
    {"longbook_qa_eng", kF1, 40, kBriefly},
    {"longbook_qa_chn", kCharacterF1, 40, kBrieflyInChinese},
    {"longdialogue_qa_eng",
     {"accuracy", HasWord},
     40,
     "Which character's name does $$MASK$$ stand for? Reply with the name alone."},
    {"math_find", kFirstNumber, 32, "{}"},
    {"math_calc",
     {"accuracy", NumbersInOrder},
     30000,
     "Work through this expression from the left, and list the running total at each number."},
    {"code_run", {"accuracy", LastNumber}, 32, "{}\nReply with the number alone."},
    {"code_debug", kLetter, 32, kByLetter},
});

const DatasetTask& TaskNamed(std::string_view task, std::string_view where) {
  if (task.ends_with("_e")) task.remove_suffix(2);  // LongBench-E.
  const auto* found = std::ranges::find(kDatasetTasks, task, &DatasetTask::name);
  if (found != kDatasetTasks.end()) return *found;
  std::string names;
  for (const DatasetTask& known : kDatasetTasks)
    names.append(names.empty() ? "" : ", ").append(known.name);
  throw Error(ErrorCode::kBadInput,
              fmt::format("{}: \"{}\" is no task that is known; name one with --task: {}", where,
                          task, names));
}

// A list, or one by itself. What isn't a string is taken as it is written.
std::vector<std::string> TextsOf(const json& value) {
  std::vector<std::string> texts;
  for (const json& item : value) {
    texts.push_back(item.is_string() ? item.get<std::string>() : item.dump());
  }
  return texts;
}

Example ExampleOf(const json& line, std::string name, std::string_view where) {
  const bool second = line.contains("choice_A");
  name = second ? "longbench_v2" : line.value("dataset", name);
  const DatasetTask& task = TaskNamed(name, where);
  std::string input = line.value(second ? "question" : "input", "");
  const json& given = line.at(line.contains("answers") ? "answers" : "answer");
  const bool one_list = task.name == "math_calc" && !given.at(0).is_array();
  std::vector<std::string> answers = one_list ? std::vector{given.dump()} : TextsOf(given);
  if (answers.empty()) throw Error(ErrorCode::kBadInput, fmt::format("{} has no answer", where));

  for (int i = 0; task.metric.score == ChosenLetter && i < 4; ++i) {
    const std::string letter(1, static_cast<char>('A' + i));
    const std::string option = second ? line.at("choice_" + letter) : line.at("options").at(i);
    input += fmt::format("\n{}. {}", letter, option);
    if (!second && option == TextsOf(given).front()) answers = {letter};
  }
  const auto score = [&task, answers, classes = TextsOf(line.value("all_classes", json()))](
                         std::string_view reply) {
    if (task.first_line) {
      reply.remove_prefix(std::min(reply.size(), reply.find_first_not_of('\n')));
      reply = reply.substr(0, reply.find('\n'));
    }
    double best = 0;
    for (const std::string& answer : answers) {
      best = std::max(best, task.metric.score != nullptr ? task.metric.score(reply, answer)
                                                         : NamedClass(reply, answer, classes));
    }
    return best;
  };
  return {name,
          std::string(task.metric.name),
          line.at("context"),
          fmt::format(fmt::runtime(task.request), input),
          task.answer_tokens,
          score};
}

}  // namespace

Example ParseExample(std::string_view line, const std::string& task, std::string_view name) {
  try {
    return ExampleOf(ParseUnorderedJson(line, name), task, name);
  } catch (const json::exception& error) {
    throw Error(
        ErrorCode::kBadInput,
        fmt::format("{} is neither LongBench's nor InfiniteBench's: {}", name, error.what()));
  }
}

}  // namespace longhaul::bench
