#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "bench/benchmarks.h"
#include "bench/methods.h"
#include "bench/tasks/completion_task.h"

namespace longhaul::bench {
namespace {

constexpr int64_t kCompletionTokens = 10;
// Every method then has all of the file so far in its window.
constexpr size_t kMostFileBytes = 2500;

// The line of the cursor, and the one above.
std::string LastLines(std::string_view text) {
  const size_t own = text.rfind('\n');
  return std::string(text.substr(own == text.npos || own == 0 ? 0 : text.rfind('\n', own - 1) + 1));
}

}  // namespace

void RunComplete(Session& session, const CompleteOptions& options) {
  Methods methods(session, options.methods);
  std::vector<Cursor> all;
  for (const std::string& path : options.files) {
    const std::string file = ReadTextFile(path, session.monitor);
    for (Cursor& cursor : FindCursors(session.text, file, methods.tokenizer())) {
      if (cursor.before.size() <= kMostFileBytes) all.push_back(std::move(cursor));
    }
  }
  if (all.empty()) {
    throw Error(ErrorCode::kBadInput, "the files use no name of several parts that --text has");
  }
  std::vector<Cursor> cursors;
  std::vector<LabelledQuestion> questions;
  const size_t count = std::min<size_t>(options.count, all.size());
  for (size_t i = 0; i < count; ++i) {
    const Cursor& cursor = cursors.emplace_back(all[i * all.size() / count]);
    questions.push_back({.text = cursor.before, .query = LastLines(cursor.before)});
  }
  const auto judge = [&](const LabelledQuestion& question, const Answer& answer) -> Row {
    const Cursor& cursor = cursors[&question - questions.data()];
    return {{"score", cursor.IsFinishedBy(answer.text)},
            {"name", cursor.name},
            {"typed", cursor.name.substr(0, cursor.typed)},
            {"answer", answer.text}};
  };
  methods.Compare("complete", "names", questions, kCompletionTokens, judge);
  const auto is_commonest = [&](const Cursor& cursor) {
    return CommonestName(session.text, cursor) == cursor.name;
  };
  fmt::print("With no model, the commonest name that starts so is right for {} of {}.\n",
             std::ranges::count_if(cursors, is_commonest), count);
}

}  // namespace longhaul::bench
