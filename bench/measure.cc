#include "bench/measure.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "engine/common/stopwatch.h"
#include "engine/common/utf8.h"
#include "engine/sampling/picker.h"
#include "io/checksum.h"
#include "longhaul/error.h"

namespace longhaul::bench {

double Decode(Core& core, std::span<Sequence> sequences, std::span<const int32_t> first_tokens,
              int64_t steps) {
  const Setup& setup = core.model.setup();
  ModelRunner& runner = core.worker.runner();
  std::vector<int32_t> tokens(first_tokens.begin(), first_tokens.end());
  std::deque<Picker> pickers;
  for (Sequence& seq : sequences) {
    pickers.emplace_back(setup, setup.config.sampling, setup.spec.vocab);
    seq.kv.Prepare(0);
  }
  std::vector<Span> spans(sequences.size());
  setup.Synchronize();
  const Stopwatch stopwatch;
  for (int64_t step = 0; step < steps; ++step) {
    for (size_t i = 0; i < spans.size(); ++i) {
      spans[i] = core.worker.Cut({.seq = &sequences[i],
                                  .tokens = {&tokens[i], 1},
                                  .mode = AttentionMode::kRetrieve,
                                  .logit_tokens = 1,
                                  .sampler = pickers[i].on_device()},
                                 1);
    }
    runner.Forward(spans);
    for (int64_t i = 0; i < std::ssize(spans); ++i)
      tokens[i] = pickers[i].Next(runner, i, sequences[i].kv.tokens()).token;
  }
  return stopwatch.Rate(steps);
}

Speeds Measure(Core& core, Sequence seq, std::span<const int32_t> prompt, int64_t decode_tokens) {
  const Setup& setup = core.model.setup();
  Speeds speeds;
  seq.kv.Prepare(0);  // A fork's window comes back to the cache before the clock starts.
  setup.Synchronize();
  const Stopwatch reading;
  core.worker.Feed(seq, prompt, AttentionMode::kWindow, false, [&](int64_t, int64_t) {
    if (seq.kv.tokens() > setup.policy.exact_tokens) core.worker.UpdateIndex(seq);
  });
  setup.Synchronize();
  speeds.read = reading.Rate(std::ssize(prompt));

  const CacheCounters before = core.worker.cache().counters();
  const int64_t disk_reads_before = core.worker.host_cache().counters().reads;
  const Stopwatch decoding;
  speeds.decode = Decode(core, {&seq, 1}, prompt.first(1), decode_tokens);
  const int64_t hits = core.worker.cache().counters().hits - before.hits;
  const int64_t misses = core.worker.cache().counters().misses - before.misses;
  if (misses > 0) speeds.hit_rate = static_cast<double>(hits) / static_cast<double>(hits + misses);
  speeds.staged_bytes_per_s = decoding.Rate(misses * setup.geometry.block_bytes);
  speeds.disk_bytes_per_s =
      decoding.Rate((core.worker.host_cache().counters().reads - disk_reads_before) *
                    setup.geometry.slot_bytes());
  speeds.logits_hash = Checksum(std::as_bytes(core.worker.runner().Logits(0)));
  return speeds;
}

Sequence GoOnFrom(Core& core, const Prefix& prefix, int64_t tokens) {
  const int64_t block_tokens = core.model.policy().block_tokens;
  const int64_t checkpoint = prefix.seq.kv.LastCheckpoint(tokens / block_tokens);
  Sequence seq = prefix.seq.Fork(checkpoint);
  core.worker.Rejoin(seq, prefix.tokens);
  core.worker.Feed(seq, std::span(prefix.tokens).first(tokens).subspan(seq.kv.tokens()),
                   AttentionMode::kWindow, false);
  return seq;
}

Options LimitedTo(const Config& config, int64_t tokens) {
  SamplingSettings sampling = config.sampling;
  const bool usual = sampling.max_tokens == SamplingSettings::kEngineTokens ||
                     sampling.max_tokens == SamplingSettings::kAutoCount;
  sampling.max_tokens = usual ? tokens : std::min(tokens, sampling.max_tokens);
  return {sampling};
}

int64_t SourceRank(const Answer& answer, std::string_view text, size_t offset) {
  const int64_t line = 1 + std::ranges::count(text.substr(0, offset), '\n');
  const auto found = std::ranges::find_if(answer.sources, [&](const Source& source) {
    return source.first_line <= line && line <= source.last_line;
  });
  return found == answer.sources.end() ? 0 : found - answer.sources.begin() + 1;
}

void LogSoftmax(std::span<const float> logits, std::vector<float>& out) {
  const float largest = *std::max_element(logits.begin(), logits.end());
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  const auto offset = static_cast<float>(largest + std::log(sum));
  out.resize(logits.size());
  std::transform(logits.begin(), logits.end(), out.begin(),
                 [&](float logit) { return logit - offset; });
}

Encoding EncodeAtLeast(const Tokenizer& tokenizer, std::string_view text, int64_t tokens) {
  Encoding encoding = tokenizer.EncodeText(text);
  if (std::ssize(encoding.ids) >= tokens) return encoding;
  throw Error(ErrorCode::kBadInput, fmt::format("the text has {} tokens, and {} are needed",
                                                encoding.ids.size(), tokens));
}

size_t StartOfCharacter(std::string_view text, size_t at) {
  return at < text.size() ? PreviousChar(text, at + 1) : text.size();
}

size_t BytesOfTokens(const Config& config, const std::string& text, int64_t tokens) {
  Reporter reporter({});
  const Encoding encoding =
      EncodeAtLeast(LoadTokenizer(*OpenModel(config, reporter)), text, tokens + 1);
  return StartOfCharacter(text, encoding.starts[tokens]);
}

double ReadingSpeed(const Session& session, int64_t tokens) {
  Config config = session.config;
  config.attention.exact_tokens = 0;
  config.cache.persist = false;
  Core core(config, session.monitor);
  const int64_t window = core.model.policy().window_tokens();
  const Encoding encoding = EncodeAtLeast(core.model.tokenizer(), session.text, window + tokens);
  const std::span<const int32_t> ids = encoding.ids;
  const auto start = PrefillTokens(core, ids.first(window), tokens + 1);
  return Measure(core, GoOnFrom(core, *start, window), ids.subspan(window, tokens), 1).read;
}

}  // namespace longhaul::bench
