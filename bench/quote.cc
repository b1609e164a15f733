#include <fmt/core.h>

#include "bench/benchmarks.h"
#include "bench/measure.h"
#include "bench/methods.h"
#include "bench/tasks/metrics.h"
#include "engine/text/boundary.h"

namespace longhaul::bench {
namespace {

constexpr int64_t kOpeningBytes = 70;

// Each starts with a paragraph, and they are spread evenly.
std::vector<LabelledQuestion> MakeQuotations(const Methods& text, int count, int64_t bytes) {
  std::vector<LabelledQuestion> questions;
  const auto opens = [&](int64_t line) {
    return text.Lines(line - 1, line - 1).empty() &&
           std::ssize(text.Lines(line, line)) >= kOpeningBytes - 10;
  };
  for (int i = 0; i < count; ++i) {
    int64_t first = 2 + (text.lines() - 1) * (2 * i + 1) / (2 * count + 1);
    while (first <= text.lines() && !opens(first)) ++first;
    int64_t last = first;
    while (last <= text.lines() && std::ssize(text.Lines(first, last)) < bytes) ++last;
    if (last > text.lines()) {
      throw Error(ErrorCode::kBadInput,
                  fmt::format("--text has too few paragraphs for {} quotations", count));
    }
    const std::string_view lines = text.Lines(first, last);
    const std::string_view line = text.Lines(first, first);
    const std::string_view opening =
        line.substr(0, Snap(line, std::min(kOpeningBytes, std::ssize(line)), -1, 10));
    questions.push_back({fmt::format("Copy out the passage that begins \"{}\"", opening),
                         {std::string(lines.substr(0, StartOfCharacter(lines, bytes)))},
                         {{first, last}}});
  }
  return questions;
}

}  // namespace

void RunQuote(Session& session, const QuoteOptions& options) {
  Methods methods(session, options.methods);
  const auto judge = [](const LabelledQuestion& question, const Answer& answer) -> Row {
    return {{"score", ShareQuoted(answer.text, question.answers[0])},
            {"tokens", answer.tokens.size()},
            {"question", question.text},
            {"answer", answer.text}};
  };
  // Few tokenizers need more than a token for each three bytes of prose.
  methods.Compare("quote", fmt::format("{} bytes", options.bytes),
                  MakeQuotations(methods, options.count, options.bytes), options.bytes * 3 / 10,
                  judge);
}

}  // namespace longhaul::bench
