#include <fmt/core.h>

#include <cstdio>
#include <filesystem>

#include "bench/benchmarks.h"
#include "bench/measure.h"
#include "bench/tasks/dataset.h"
#include "bench/tasks/record_file.h"
#include "longhaul/engine.h"

namespace longhaul::bench {
namespace {

template <typename Visit>
void ForEachExample(const EvalOptions& options, const Visit& visit) {
  for (const std::filesystem::path path : options.files) {
    const std::string task = options.task.empty() ? path.stem().string() : options.task;
    ForEachRecord(path, options.limit, [&](const std::string& text, const std::string& name) {
      visit(ParseExample(text, task, name), KeyOf(task + text), name);
    });
  }
}

}  // namespace

void RunEval(Session& session, const EvalOptions& options) {
  // A bad record is found before hours are spent.
  ForEachExample(options, [](const auto&... /*unused*/) {});
  Engine engine(session.config, session.monitor);
  std::optional<Context> context;
  std::string context_text;  // Neighbouring records often ask about one book.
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
