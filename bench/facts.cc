#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "bench/benchmarks.h"
#include "bench/measure.h"
#include "bench/tasks/planted_facts.h"
#include "io/system.h"
#include "longhaul/engine.h"

namespace longhaul::bench {

void RunFacts(Session& session, const FactsOptions& options) {
  const std::string& text = session.RequireText();
  const int64_t tokens =
      options.tokens > 0 ? options.tokens : std::ssize(Tokenize(session.config, text));
  const size_t bytes =
      options.tokens > 0 ? BytesOfTokens(session.config, text, tokens) : text.size();
  const std::vector<Needle> needles = MakeNeedles(options.facts, options.seed);
  const Haystack haystack = Plant(Excerpt(text, 0, bytes, 0), needles);
  if (!options.save_as.empty()) WriteFileAtomically(options.save_as, haystack.text);

  std::vector<Row> rows;
  // The whole text goes first and alone, so that the peak of memory is its own.
  for (const bool whole : {true, false}) {
    Config config = session.config;
    if (!whole) config.attention.exact_tokens = AttentionSettings::kAll;
    Engine engine(config, session.monitor);
    std::optional<Context> context;
    for (size_t i = 0; i < needles.size(); ++i) {
      const Needle& needle = needles[i];
      const size_t offset = haystack.offsets[i];
      const double depth = static_cast<double>(offset) / static_cast<double>(haystack.text.size());
      // The fact is as deep in its excerpt as in the whole.
      const std::string_view own =
          whole ? haystack.text
                : Excerpt(haystack.text, offset, bytes * options.excerpt_tokens / tokens, depth);
      const std::string key = KeyOf(fmt::format("{} {} {}", KeyOf(own), whole, needle.question));
      const auto make = [&]() -> Row {
        if (!whole || !context) {
          context.reset();
          context = engine.ReadText(own);
        }
        const Answer answer = context->Ask(needle.question, {}, LimitedTo(config, 64));
        Row row = {{"task", whole ? "the whole text" : "an excerpt, exactly"},
                   {"length", tokens},
                   {"score", answer.text.find(needle.value) != std::string::npos},
                   {"depth", 100 * depth},
                   {"expected", needle.value},
                   {"answer", answer.text}};
        if (whole) {
          row.emplace_back("source", SourceRank(answer, own, offset));
          row.emplace_back("resident_mib", PeakResidentBytes() >> 20);
        }
        return row;
      };
      const Row& row = rows.emplace_back(session.journal.FindOrAdd("facts", key, make));
      fmt::print(stderr, "{} at {:.0f}% of {}: {}\n", needle.value, 100 * depth,
                 whole ? "the text" : "an excerpt", NumberOf(row, "score") > 0 ? "right" : "wrong");
    }
  }
  int64_t found = 0;
  double resident_mib = 0;
  for (const Row& row : std::span(rows).first(needles.size())) {
    found += NumberOf(row, "source") > 0 ? 1 : 0;
    resident_mib = std::max(resident_mib, NumberOf(row, "resident_mib"));
  }
  fmt::print("{}{} of {} facts were among the sources. The peak resident memory was {} MiB.\n",
             ToText(Summarise(rows)), found, needles.size(), resident_mib);
}

}  // namespace longhaul::bench
