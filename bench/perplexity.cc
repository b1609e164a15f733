#include <fmt/core.h>

#include <cmath>

#include "bench/benchmarks.h"
#include "bench/measure.h"

namespace longhaul::bench {
namespace {

// Of the `count` tokens after the one at `position`. The interval takes them as independent.
Row Score(Core& core, const Prefix& prefix, std::span<const int32_t> tokens, int64_t position,
          int64_t count, AttentionMode mode) {
  Sequence seq = GoOnFrom(core, prefix, position);
  std::vector<float> logprobs;
  double sum = 0;
  double squares = 0;
  core.worker.Feed(seq, tokens.subspan(position, count), mode, true,
                   [&](int64_t first, int64_t rows) {
                     for (int64_t row = 0; row < rows; ++row) {
                       LogSoftmax(core.worker.runner().Logits(row), logprobs);
                       const double loss = -logprobs[tokens[first + row + 1]];
                       sum += loss;
                       squares += loss * loss;
                     }
                   });
  const auto n = static_cast<double>(count);
  const double loss = sum / n;
  const double margin = 1.96 * std::sqrt(std::max(0.0, squares / n - loss * loss) / (n - 1));
  return {{"position", position},
          {"as", mode == AttentionMode::kRetrieve ? "question" : "document"},
          {"tokens", count},
          {"loss", loss},
          {"perplexity", std::exp(loss)},
          {"low", std::exp(loss - margin)},
          {"high", std::exp(loss + margin)}};
}

}  // namespace

void RunPerplexity(Session& session, const PerplexityOptions& options) {
  Core core(session.config, session.monitor);
  const int64_t count = options.piece_tokens;
  const std::vector<int32_t> tokens =
      EncodeAtLeast(core.model.tokenizer(), session.RequireText(), options.tokens + count + 1).ids;
  const int64_t block_tokens = core.model.policy().block_tokens;
  std::shared_ptr<const Prefix> prefix;
  std::vector<Row> rows;
  for (int64_t i = 1; i <= options.positions; ++i) {
    const int64_t position = RoundDown(options.tokens * i / options.positions, block_tokens);
    for (const AttentionMode mode : {AttentionMode::kWindow, AttentionMode::kRetrieve}) {
      const std::string key = session.Key(
          fmt::format("perplexity {} {} {}", position, count, mode == AttentionMode::kRetrieve));
      const auto make = [&]() -> Row {
        if (!prefix)
          prefix = PrefillTokens(core, std::span(tokens).first(options.tokens), count, true);
        return Score(core, *prefix, tokens, position, count, mode);
      };
      rows.push_back(session.journal.FindOrAdd("perplexity", key, make));
    }
  }
  fmt::print("{}", ToText(Summarise(rows)));
}

}  // namespace longhaul::bench
