// Each piece of the text is read from nothing, and its second half is scored. That is the method of
// llama.cpp's llama-perplexity, so for a model without a BOS token the figures can be compared.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>
#include <vector>

#include "bench/benchmarks.h"
#include "bench/measure.h"
#include "io/units.h"

namespace longhaul::bench {
namespace {

void LogSoftmax(std::span<const float> logits, std::vector<float>& out) {
  const float largest = *std::max_element(logits.begin(), logits.end());
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  const auto offset = static_cast<float>(largest + std::log(sum));
  out.resize(logits.size());
  std::transform(logits.begin(), logits.end(), out.begin(),
                 [&](float logit) { return logit - offset; });
}

// Gives each scored token and the log-probabilities before it.
void Score(Runtime& runtime, std::span<const int32_t> tokens, int64_t piece_tokens,
           const std::function<void(int32_t, const std::vector<float>&)>& visit) {
  std::vector<float> logprobs;
  for (; !tokens.empty(); tokens = tokens.subspan(piece_tokens)) {
    runtime.Admit({piece_tokens, 0});
    Track track = runtime.NewTrack();
    const int64_t half = piece_tokens / 2;
    runtime.Feed(track, tokens.first(half), Reach::kWindow, false);
    runtime.Feed(track, tokens.subspan(half, piece_tokens - half - 1), Reach::kWindow, true,
                 [&](int64_t position, int64_t rows) {
                   for (int64_t row = 0; row < rows; ++row) {
                     LogSoftmax(runtime.transformer().Logits(row), logprobs);
                     visit(tokens[position + row + 1], logprobs);
                   }
                 });
  }
}

}  // namespace

void RunQuality(const Config& config, const std::string& text, const QualityOptions& options) {
  const int64_t count = options.pieces * options.piece_tokens;
  const std::string start = text.substr(0, BytesOfTokens(config, text, count + 64));
  std::vector<int32_t> tokens;
  std::vector<std::vector<float>> base;
  fmt::print("{:>10}{:>12}{:>12}{:>14}\n", "weights", "perplexity", "divergence", "same top, %");
  const auto run = [&](const Config& own, const std::string& name) {
    Runtime runtime(own, {});
    const bool is_base = tokens.empty();
    std::vector<int32_t> ids = runtime.tokenizer().EncodeText(start).ids;
    ids.resize(count);
    if (is_base) tokens = ids;
    if (ids != tokens || (!is_base && std::ssize(base.front()) != runtime.setup().spec.vocab)) {
      throw Error(ErrorCode::kBadInput, fmt::format("{} has another tokenizer", name));
    }
    size_t rows = 0;
    double loss = 0;
    double divergence = 0;
    double agreed = 0;
    Score(runtime, tokens, options.piece_tokens,
          [&](int32_t token, const std::vector<float>& ours) {
            if (is_base) base.push_back(ours);
            const std::vector<float>& theirs = base[rows++];
            loss -= ours[token];
            for (size_t i = 0; i < ours.size(); ++i)
              divergence += std::exp(theirs[i]) * (theirs[i] - ours[i]);
            agreed += std::ranges::max_element(ours) - ours.begin() ==
                      std::ranges::max_element(theirs) - theirs.begin();
          });
    const auto n = static_cast<double>(rows);
    fmt::print("{:>10}{:12.4f}{:12.5f}{:14.1f}  {}\n",
               FormatBytes(WeightSizes(runtime.setup(), true).DeviceBytes()), std::exp(loss / n),
               divergence / n, 100 * agreed / n, name);
    std::fflush(stdout);
  };
  run(config, config.model.path);
  for (const std::string& variant : options.variants) {
    Config own = config;
    const size_t equals = variant.find('=');
    own.Set(equals == variant.npos ? "model.path" : variant.substr(0, equals),
            variant.substr(equals + 1));
    run(own, variant);
  }
}

}  // namespace longhaul::bench
