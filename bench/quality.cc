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

namespace longhaul::bench {
namespace {

// Gives each scored token and the log-probabilities before it.
void ScorePieces(Core& core, std::span<const int32_t> tokens, int64_t piece_tokens,
                 const std::function<void(int32_t, const std::vector<float>&)>& visit) {
  std::vector<float> logprobs;
  for (; !tokens.empty(); tokens = tokens.subspan(piece_tokens)) {
    core.admission.Admit({piece_tokens, 0});
    Sequence seq = core.worker.NewSequence();
    const int64_t half = piece_tokens / 2;
    core.worker.Feed(seq, tokens.first(half), AttentionMode::kWindow, false);
    core.worker.Feed(seq, tokens.subspan(half, piece_tokens - half - 1), AttentionMode::kWindow,
                     true, [&](int64_t position, int64_t rows) {
                       for (int64_t row = 0; row < rows; ++row) {
                         LogSoftmax(core.worker.runner().Logits(row), logprobs);
                         visit(tokens[position + row + 1], logprobs);
                       }
                     });
  }
}

}  // namespace

void RunQuality(Session& session, const QualityOptions& options) {
  const Config& config = session.config;
  const std::string& text = session.RequireText();
  const int64_t count = options.pieces * options.piece_tokens;
  const std::string start = text.substr(0, BytesOfTokens(config, text, count + 64));
  std::vector<int32_t> tokens;
  std::vector<std::vector<float>> base;
  const auto key_of = [&](const std::string& name) {
    return session.Key(fmt::format("{} {} {}", options.pieces, options.piece_tokens, name));
  };
  const auto run = [&](const Config& own, const std::string& name) {
    Core core(own, session.monitor);
    const bool is_base = tokens.empty();
    std::vector<int32_t> ids = core.model.tokenizer().EncodeText(start).ids;
    ids.resize(count);
    if (is_base) tokens = ids;
    if (ids != tokens || (!is_base && std::ssize(base.front()) != core.model.setup().spec.vocab)) {
      throw Error(ErrorCode::kBadInput, fmt::format("{} has another tokenizer", name));
    }
    size_t rows = 0;
    double loss = 0;
    double divergence = 0;
    double agreed = 0;
    ScorePieces(core, tokens, options.piece_tokens,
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
    if (session.journal.Find(key_of(name)) != nullptr) return;
    session.journal.Add("quality", key_of(name),
                        {{"weights_mib", WeightSizes(core.model.setup(), true).DeviceBytes() >> 20},
                         {"perplexity", std::exp(loss / n)},
                         {"divergence", divergence / n},
                         {"same_top_percent", 100 * agreed / n},
                         {"variant", name}});
    fmt::print(stderr, "{} is done\n", name);
  };
  std::vector<std::string> names = {config.model.path};
  names.insert(names.end(), options.variants.begin(), options.variants.end());
  std::vector<Config> configs(names.size(), config);
  for (size_t i = 1; i < names.size(); ++i) {
    const size_t equals = names[i].find('=');
    configs[i].Set(equals == std::string::npos ? "model.path" : names[i].substr(0, equals),
                   names[i].substr(equals + 1));
  }
  std::vector<Row> rows;
  for (size_t i = 0; i < names.size(); ++i) {
    if (session.journal.Find(key_of(names[i])) == nullptr) {
      if (i > 0 && base.empty()) run(config, names[0]);
      run(configs[i], names[i]);
    }
    rows.push_back(*session.journal.Find(key_of(names[i])));
  }
  fmt::print("{}", ToText(Summarise(rows)));
}

}  // namespace longhaul::bench
