#include <fmt/core.h>

#include <cmath>

#include "bench/benchmarks.h"
#include "bench/measure.h"

namespace longhaul::bench {
namespace {

// Of the `count` tokens after the one at `position`. The interval takes them as independent.
Row Score(Runtime& runtime, const Reading& reading, std::span<const int32_t> tokens,
          int64_t position, int64_t count, Reach reach) {
  Track track = GoOnFrom(runtime, reading, position);
  std::vector<float> logprobs;
  double sum = 0;
  double squares = 0;
  runtime.Feed(track, tokens.subspan(position, count), reach, true,
               [&](int64_t first, int64_t rows) {
                 for (int64_t row = 0; row < rows; ++row) {
                   LogSoftmax(runtime.transformer().Logits(row), logprobs);
                   const double loss = -logprobs[tokens[first + row + 1]];
                   sum += loss;
                   squares += loss * loss;
                 }
               });
  const auto n = static_cast<double>(count);
  const double loss = sum / n;
  const double margin = 1.96 * std::sqrt(std::max(0.0, squares / n - loss * loss) / (n - 1));
  return {{"position", position},
          {"as", reach == Reach::kRetrieve ? "question" : "document"},
          {"tokens", count},
          {"loss", loss},
          {"perplexity", std::exp(loss)},
          {"low", std::exp(loss - margin)},
          {"high", std::exp(loss + margin)}};
}

}  // namespace

void RunPerplexity(Session& session, const PerplexityOptions& options) {
  Runtime runtime(session.config, session.monitor);
  const int64_t count = options.piece_tokens;
  const std::vector<int32_t> tokens =
      EncodeAtLeast(runtime.tokenizer(), session.RequireText(), options.tokens + count + 1).ids;
  const int64_t block_tokens = runtime.setup().rules.block_tokens;
  std::optional<Reading> reading;
  std::vector<Row> rows;
  for (int64_t i = 1; i <= options.positions; ++i) {
    const int64_t position = RoundDown(options.tokens * i / options.positions, block_tokens);
    for (const Reach reach : {Reach::kWindow, Reach::kRetrieve}) {
      const std::string key = session.Key(
          fmt::format("perplexity {} {} {}", position, count, reach == Reach::kRetrieve));
      const auto make = [&]() -> Row {
        if (!reading) {
          const Plan plan = runtime.Admit({options.tokens + count, 0});
          const auto document = std::span(tokens).first(RoundDown(options.tokens, block_tokens));
          reading.emplace(ReadDocument(runtime, document, plan));
        }
        return Score(runtime, *reading, tokens, position, count, reach);
      };
      rows.push_back(session.journal.FindOrAdd("perplexity", key, make));
    }
  }
  fmt::print("{}", ToText(Summarise(rows)));
}

}  // namespace longhaul::bench
