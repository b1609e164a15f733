#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "bench/benchmarks.h"
#include "bench/measure.h"
#include "bench/needles.h"
#include "longhaul/engine.h"

namespace longhaul::bench {
namespace {

bool Holds(const Answer& answer, const Needle& needle) {
  return answer.text.find(needle.value) != std::string::npos;
}

// 1 if the best source has the fact's line, 2 if the second best has, and so on. 0 if none has.
int64_t SourceRank(const Answer& answer, int64_t line) {
  const auto found = std::find_if(
      answer.sources.begin(), answer.sources.end(),
      [&](const Source& source) { return source.first_line <= line && line <= source.last_line; });
  return found == answer.sources.end() ? 0 : found - answer.sources.begin() + 1;
}

}  // namespace

void RunRecall(const Config& config, const std::string& text, const RecallOptions& options) {
  Config own = config;
  own.sampling.max_tokens = std::min<int64_t>(own.sampling.max_tokens, 64);
  const size_t bytes = BytesOfTokens(own, text, options.tokens);
  const std::vector<Needle> needles = MakeNeedles(options.facts, options.seed);
  const Haystack haystack = Plant(Excerpt(text, 0, bytes, 0), needles);

  Engine engine(own);
  Context whole = engine.ReadText(haystack.text);
  own.attention.exact_tokens = AttentionSettings::kAll;
  Engine exact(own);
  int found = 0;
  int right = 0;
  int right_from_excerpt = 0;
  fmt::print("{} tokens\n{:>5}  {:14}  {:6}  {:7}  {:7}  answer\n", whole.tokens(), "depth",
             "value", "source", "whole", "excerpt");
  for (size_t i = 0; i < needles.size(); ++i) {
    const Needle& needle = needles[i];
    const size_t offset = haystack.offsets[i];
    const double depth = static_cast<double>(offset) / static_cast<double>(haystack.text.size());
    const Answer answer = whole.Ask(needle.question);
    const int64_t rank = SourceRank(
        answer, 1 + std::count(haystack.text.begin(), haystack.text.begin() + offset, '\n'));
    // The fact is as deep in its excerpt as in the whole.
    const std::string_view excerpt =
        Excerpt(haystack.text, offset, bytes * options.excerpt_tokens / options.tokens, depth);
    const bool baseline = Holds(exact.ReadText(excerpt).Ask(needle.question), needle);
    found += rank > 0 ? 1 : 0;
    right += Holds(answer, needle) ? 1 : 0;
    right_from_excerpt += baseline ? 1 : 0;
    std::string shown = answer.text.substr(0, answer.text.find('\n'));
    fmt::print("{:4.0f}%  {:14}  {} of {}  {:7}  {:7}  {:.100}\n", 100 * depth, needle.value, rank,
               answer.sources.size(), Holds(answer, needle) ? "right" : "wrong",
               baseline ? "right" : "wrong", shown);
    std::fflush(stdout);
  }
  fmt::print(
      "of {} facts: {} among the sources, {} right from the whole text, {} right from an excerpt\n",
      needles.size(), found, right, right_from_excerpt);
}

}  // namespace longhaul::bench
