#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "bench/benchmarks.h"
#include "bench/measure.h"
#include "bench/tasks/dataset.h"
#include "engine/text/text_file.h"
#include "longhaul/engine.h"

namespace longhaul::bench {
namespace {

// A line at a time, since a file may have gigabytes.
template <typename Visit>
void ForEachExample(const EvalOptions& options, const Visit& visit) {
  for (const std::filesystem::path path : options.files) {
    File::OpenToRead(path);  // It knows why one can't be opened.
    std::ifstream file(path);
    const std::string task = options.task.empty() ? path.stem().string() : options.task;
    std::string line;
    int64_t count = 0;
    for (int64_t number = 1;
         (options.limit == 0 || count < options.limit) && std::getline(file, line); ++number) {
      if (line.find_first_not_of(kBlank) == line.npos) continue;
      const std::string name = fmt::format("line {} of {}", number, path.string());
      visit(ParseExample(line, task, name), KeyOf(task + line), name);
      ++count;
    }
    if (file.bad()) throw FileError(errno, "read", path);
    if (count == 0) throw Error(ErrorCode::kBadInput, path.string() + " is empty");
  }
}

}  // namespace

void RunEval(Session& session, const EvalOptions& options) {
  // A bad line is found before hours are spent.
  ForEachExample(options, [](const auto&... /*unused*/) {});
  Engine engine(session.config, session.monitor);
  std::optional<Context> context;
  std::string context_text;  // Neighbouring lines often ask about one book.
  std::vector<Row> rows;
  ForEachExample(options, [&](const Example& example, const std::string& key, const auto& name) {
    const auto make = [&]() -> Row {
      if (!context || example.context != context_text) {
        context.reset();
        context = engine.ReadText(example.context);
        context_text = example.context;
      }
      const Answer answer =
          context->Ask(example.question, {}, LimitedTo(session.config, example.answer_tokens));
      const double score = example.score(answer.text);
      fmt::print(stderr, "{}: {:.2f}\n", name, score);
      return {{"task", fmt::format("{} ({})", example.task, example.metric)},
              {"score", score},
              {"prompt_tokens", answer.prompt_tokens},
              {"answer", answer.text}};
    };
    rows.push_back(session.journal.FindOrAdd("eval", key, make));
  });
  fmt::print("{}", ToText(Summarise(rows)));
}

}  // namespace longhaul::bench
