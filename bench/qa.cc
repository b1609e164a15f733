#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <limits>

#include "bench/benchmarks.h"
#include "bench/methods.h"
#include "bench/tasks/metrics.h"

namespace longhaul::bench {
namespace {

constexpr int64_t kAnswerTokens = 40;
constexpr int64_t kEarlyCharacters = 1500;

// Whether each line of the evidence is in a source, and starts within so many characters of the
// sources' lines, taken whole and in order.
bool HasEvidence(const Methods& text, const LabelledQuestion& question, const Answer& answer,
                 int64_t most_characters) {
  return std::ranges::all_of(question.evidence, [&](LineRange evidence) {
    int64_t characters = 0;
    for (const Source& source : answer.sources) {
      for (int64_t line = source.first_line; line <= source.last_line; ++line) {
        if (line == evidence.first) return characters < most_characters;
        characters += CountCharacters(text.Lines(line, line));
      }
    }
    return false;
  });
}

}  // namespace

void RunQa(Session& session, const QaOptions& options) {
  Methods methods(session, options.methods);
  std::vector<LabelledQuestion> questions =
      ParseQuestionFile(ReadTextFile(options.file, session.monitor), options.file, methods.lines());
  if (options.limit > 0 && options.limit < std::ssize(questions)) questions.resize(options.limit);
  const auto judge = [&](const LabelledQuestion& question, const Answer& answer) {
    std::vector<std::string> lines;
    lines.reserve(answer.sources.size());
    for (const Source& source : answer.sources) {
      lines.push_back(fmt::format("{}-{}", source.first_line, source.last_line));
    }
    Row row = {
        {"early", HasEvidence(methods, question, answer, kEarlyCharacters)},
        {"found", HasEvidence(methods, question, answer, std::numeric_limits<int64_t>::max())},
        {"weak", answer.weak_match},
        {"sources", fmt::format("{}", fmt::join(lines, " "))}};
    if (options.methods.sources_only) return row;
    const auto is_held = [&](const std::string& right) {
      return HasEveryWord(answer.text, right) > 0;
    };
    row.insert(row.end(), {{"score", std::ranges::any_of(question.answers, is_held)},
                           {"answer", answer.text}});
    return row;
  };
  methods.Compare("qa", std::filesystem::path(options.file).stem(), questions, kAnswerTokens,
                  judge);
}

}  // namespace longhaul::bench
