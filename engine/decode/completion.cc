#include "engine/decode/completion.h"

#include <algorithm>

#include "engine/decode/sampler.h"
#include "engine/settings/validate.h"

namespace longhaul {
namespace {

SamplingSettings Validated(const SamplingSettings& sampling) {
  ValidateSampling(sampling);
  return sampling;
}

TierStats Since(const BlockCache& cache, const CacheCounters& before) {
  const CacheCounters& now = cache.counters();
  return {now.hits - before.hits, now.misses - before.misses, cache.peak_bytes()};
}

}  // namespace

Completion::Completion(Runtime& runtime, const Options& options, bool starts_text)
    : runtime_(runtime),
      sampling_(Validated(options.sampling.value_or(runtime.setup().config.sampling))),
      prompt_logprobs_(options.prompt_logprobs),
      reach_(options.exact_attention ? Reach::kExact : Reach::kRetrieve),
      decoder_(runtime.tokenizer(), starts_text),
      filter_(sampling_.stop),
      top_counters_(runtime.cache().counters()),
      host_counters_(runtime.host_cache().counters()) {}

std::span<const int32_t> Completion::end_tokens() const {
  if (sampling_.ignore_eos) return {};
  return runtime_.end_tokens();
}

void Completion::ScorePrompt(int64_t first_row, std::span<const int32_t> next) {
  for (const int32_t token : next) {
    const std::span<const float> logits = runtime_.transformer().Logits(first_row++);
    answer().prompt_logprobs.push_back(logits[token] - LogSumExp(logits));
  }
}

void Completion::Push(Picked picked) {
  Answer& answer = result_.answer;
  if (answer.tokens.empty()) answer.stats.first_token_s = stopwatch_.seconds();
  answer.tokens.push_back(picked.token);
  answer.logprobs.push_back(picked.logprob);
  const std::span<const int32_t> ends = end_tokens();
  ended_ = std::find(ends.begin(), ends.end(), picked.token) != ends.end();
  if (!ended_) answer.text += filter_.Push(decoder_.Push(picked.token));
}

int64_t Completion::room() const {
  if (ended_ || filter_.stopped()) return 0;
  return sampling_.max_tokens - std::ssize(result_.answer.tokens);
}

void Completion::Close() {
  Answer& answer = result_.answer;
  if (!filter_.stopped()) answer.text += filter_.Push(decoder_.Finish());
  if (!filter_.stopped()) answer.text += filter_.Finish();
  answer.finish_reason = ended_ || filter_.stopped() ? FinishReason::kStop : FinishReason::kLength;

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
