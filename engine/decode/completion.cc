#include "engine/decode/completion.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/sampling/defaults.h"
#include "engine/sampling/sampler.h"
#include "engine/settings/validate.h"

namespace longhaul {
namespace {

SamplingSettings Validated(const SamplingSettings& sampling) {
  ValidateSampling(sampling);
  return sampling;
}

int64_t ValidatedAlternatives(int64_t count) {
  constexpr int64_t kMost = Options::kMostTopLogprobs;
  if (count >= 0 && count <= kMost) return count;
  throw Error(ErrorCode::kBadInput,
              fmt::format("top_logprobs must be from 0 to {}, not {}", kMost, count));
}

// Their log-probabilities are relative to that of `known`, so that its own is the same bits in both
// places, whichever device worked it out.
std::vector<Alternative> Likeliest(std::span<const float> logits, int64_t candidates, int64_t count,
                                   Picked known) {
  std::vector<Alternative> best;
  best.reserve(count + 1);
  for (int32_t token = 0; token < candidates; ++token) {
    if (std::ssize(best) == count && logits[token] <= best.back().logprob) continue;
    best.insert(
        std::ranges::upper_bound(best, logits[token], std::greater(), &Alternative::logprob),
        {token, logits[token]});
    if (std::ssize(best) > count) best.pop_back();
  }
  for (Alternative& one : best) one.logprob = known.logprob + (one.logprob - logits[known.token]);
  return best;
}

TierStats Since(const BlockCache& cache, const CacheCounters& before) {
  const CacheCounters& now = cache.counters();
  return {now.hits - before.hits, now.misses - before.misses, cache.peak_bytes()};
}

}  // namespace

Completion::Completion(Runtime& runtime, const Options& options, bool starts_text, uint64_t client)
    : runtime_(runtime),
      client_(client),
      sampling_(Resolve(Validated(options.sampling.value_or(runtime.setup().config.sampling)),
                        runtime.setup().model_sampling)),
      prompt_logprobs_(options.prompt_logprobs),
      top_logprobs_(ValidatedAlternatives(options.top_logprobs)),
      reach_(options.exact_attention ? Reach::kExact : Reach::kRetrieve),
      decoder_(runtime.tokenizer(), starts_text),
      filter_(sampling_.stop),
      stops_loops_(starts_text && sampling_.stop_loops && !sampling_.ignore_eos),
      top_counters_(runtime.cache().counters()),
      host_counters_(runtime.host_cache().counters()) {}

std::span<const int32_t> Completion::end_tokens() const {
  if (sampling_.ignore_eos) return {};
  return runtime_.end_tokens();
}

void Completion::ScorePrompt(int64_t first_row, std::span<const int32_t> next) {
  for (const int32_t token : next) {
    const std::span<const float> logits = runtime_.transformer().Logits(first_row++);
    const float logprob = logits[token] - LogSumExp(logits);
    answer().prompt_logprobs.push_back(logprob);
    if (top_logprobs_ == 0) continue;
    answer().prompt_top_logprobs.push_back(
        Likeliest(logits, runtime_.candidates(), top_logprobs_, {token, logprob}));
  }
}

void Completion::Push(Picked picked, int64_t row) {
  Answer& answer = result_.answer;
  if (answer.tokens.empty()) answer.stats.first_token_s = stopwatch_.seconds();
  answer.tokens.push_back(picked.token);
  answer.logprobs.push_back(picked.logprob);
  if (top_logprobs_ > 0) {
    answer.top_logprobs.push_back(Likeliest(runtime_.transformer().Logits(row),
                                            runtime_.candidates(), top_logprobs_, picked));
  }
  const std::span<const int32_t> ends = end_tokens();
  ended_ = std::find(ends.begin(), ends.end(), picked.token) != ends.end();
  if (ended_) return;
  const Tokenizer& tokenizer = runtime_.tokenizer();
  const std::string piece = decoder_.Push(picked.token);
  answer.text += tokenizer.IsSpecial(picked.token)
                     ? filter_.PushHidden(tokenizer.TokenBytes(picked.token))
                     : filter_.Push(piece);
  if (stops_loops_) loop_.Push(piece);
}

int64_t Completion::room() const {
  if (ended_ || filter_.stopped() || loop_.looping()) return 0;
  return sampling_.max_tokens - std::ssize(result_.answer.tokens);
}

void Completion::Close() {
  Answer& answer = result_.answer;
  if (!filter_.stopped()) answer.text += filter_.Push(decoder_.Finish());
  if (!filter_.stopped()) answer.text += filter_.Finish();
  answer.finish_reason = ended_ || filter_.stopped() ? FinishReason::kStop : FinishReason::kLength;
  answer.looped = answer.finish_reason == FinishReason::kLength && loop_.looping();

  Stats& stats = answer.stats;
  if (answer.tokens.size() > 1) {
    stats.decode_tokens_per_s = static_cast<double>(answer.tokens.size() - 1) /
                                (stopwatch_.seconds() - stats.first_token_s);
  }
  if (runtime_.setup().on_gpu()) stats.device = Since(runtime_.cache(), top_counters_);
  stats.host = Since(runtime_.host_cache(), host_counters_);
  stats.disk_reads = runtime_.host_cache().counters().reads - host_counters_.reads;
  stats.disk = {stats.host.misses, 0, runtime_.disk().peak_bytes()};
  done_ = true;
}

void Completion::Fail(const Error& error) {
  result_.error = error;
  done_ = true;
}

}  // namespace longhaul
