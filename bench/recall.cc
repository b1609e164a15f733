#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "bench/benchmarks.h"
#include "bench/measure.h"
#include "bench/tasks/metrics.h"
#include "longhaul/engine.h"

namespace longhaul::bench {
namespace {

Row Judge(const Trial& trial, const Sample& sample, int64_t length, const Answer& answer) {
  Row row = {{"task", sample.task},
             {"length", length},
             {"score", ShareHeld(answer.text, sample.answers, sample.any_answer)}};
  if (sample.band) row.emplace_back("band", *sample.band);
  if (sample.offsets.size() == 1)
    row.emplace_back("depth", 100 * sample.offsets[0] / trial.text.size());
  row.emplace_back("facts", sample.offsets.size());
  row.emplace_back("facts_in_sources", std::ranges::count_if(sample.offsets, [&](size_t offset) {
                     return SourceRank(answer, trial.text, offset) > 0;
                   }));
  row.emplace_back("prompt_tokens", answer.prompt_tokens);
  row.emplace_back("question", sample.question);
  std::string expected;
  for (const std::string& one : sample.answers) expected += (expected.empty() ? "" : " | ") + one;
  row.emplace_back("expected", expected);
  row.emplace_back("answer", answer.text);
  return row;
}

// Asks what the journal lacks, and adds a row for each sample.
void Try(Session& session, Engine& engine, const Trial& trial, int64_t length,
         std::vector<Row>& rows) {
  const std::string text_key = KeyOf(trial.text);
  const auto key_of = [&](const Sample& sample) { return KeyOf(text_key + sample.question); };
  std::vector<const Sample*> asked;
  std::vector<Request> requests;
  for (const Sample& sample : trial.samples) {
    if (session.journal.Find(key_of(sample)) != nullptr) continue;
    asked.push_back(&sample);
    requests.push_back({sample.question, LimitedTo(session.config, sample.answer_tokens)});
  }
  const auto record = [&](size_t index, const Result& result) {
    if (result.error) throw Error(*result.error);
    const Sample& sample = *asked[index];
    const Row& row =
        session.journal.Add("recall", key_of(sample), Judge(trial, sample, length, result.answer));
    fmt::print(stderr, "{} at {}: {:.2f}\n", sample.task, ShortCount(static_cast<double>(length)),
               NumberOf(row, "score"));
  };
  if (!requests.empty()) engine.ReadText(trial.text).AskAll(requests, {.on_result = record});
  for (const Sample& sample : trial.samples) rows.push_back(*session.journal.Find(key_of(sample)));
}

std::vector<std::string> TasksToRun(const std::vector<std::string>& named, const Material& material,
                                    Reporter& reporter) {
  std::vector<std::string> tasks;
  for (const std::string& task : TaskNames()) {
    if (named.empty() ? task == "grid" : std::ranges::find(named, task) == named.end()) continue;
    const std::string missing = MissingFor(task, material);
    if (missing.empty()) {
      tasks.push_back(task);
    } else if (named.empty()) {
      reporter.Notice(fmt::format("{} is left out, since it needs {}", task, missing));
    } else {
      throw Error(ErrorCode::kBadInput, fmt::format("{} needs {}", task, missing));
    }
  }
  return tasks;
}

}  // namespace

void RunRecall(Session& session, const RecallOptions& options) {
  Reporter reporter(session.monitor);
  const Tokenizer tokenizer = LoadTokenizer(*OpenModel(session.config, reporter));
  Material material = {.prose = session.text, .count_tokens = [&](std::string_view text) {
                         return std::ssize(tokenizer.EncodeText(text).ids);
                       }};
  for (const std::string& path : options.qa_files) {
    QaSet set = ParseQaFile(ReadTextFile(path, session.monitor), path);
    QaSet& place = set.hotpot ? material.hotpot : material.squad;
    if (!place.questions.empty()) {
      throw Error(ErrorCode::kBadInput,
                  fmt::format("--qa takes one file of each format, and {} is a second", path));
    }
    place = std::move(set);
  }
  Recipe recipe = options.recipe;
  recipe.tasks = TasksToRun(recipe.tasks, material, reporter);
  // Making the texts is quick beside reading them, and shows at once if one can't be made.
  for (const int64_t length : options.lengths) {
    recipe.tokens = length;
    ForEachTrial(material, recipe, [&](const Trial& /*trial*/) { reporter.ThrowIfCancelled(); });
  }

  Engine engine(session.config, session.monitor);
  std::vector<Row> rows;
  for (const int64_t length : options.lengths) {
    recipe.tokens = length;
    ForEachTrial(material, recipe,
                 [&](const Trial& trial) { Try(session, engine, trial, length, rows); });
  }
  fmt::print("{}", ToText(Summarise(rows)));
}

}  // namespace longhaul::bench
