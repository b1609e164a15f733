#include "engine/decode/completion.h"

#include <algorithm>
#include <utility>

#include "engine/decode/picker.h"
#include "engine/decode/reader.h"
#include "engine/decode/sampler.h"
#include "engine/settings/validate.h"
#include "engine/text/stop_filter.h"
#include "engine/text/stream_decoder.h"
#include "engine/text/utf8.h"

namespace longhaul {

Completion::Completion(Runtime& runtime, const Options& options)
    : runtime_(runtime),
      sampling_(options.sampling.value_or(runtime.setup().config.sampling)),
      prompt_logprobs_(options.prompt_logprobs),
      top_counters_(runtime.cache().counters()),
      host_counters_(runtime.host_cache().counters()) {
  ValidateSampling(sampling_);
}

Runtime::StepCallback Completion::PromptScorer(std::span<const int32_t> prompt) {
  if (!prompt_logprobs_) return {};
  return [this, prompt](int64_t position, int64_t rows) {
    for (int64_t row = 0; row < rows && position + row + 1 < std::ssize(prompt); ++row) {
      const std::span<const float> logits = runtime_.transformer().Logits(row);
      answer_.prompt_logprobs.push_back(logits[prompt[position + row + 1]] - LogSumExp(logits));
    }
  };
}

Answer Completion::Finish(Track& track, std::span<const int32_t> prompt, int64_t retrieve_from,
                          bool starts_text, const TextCallback& on_text) {
  answer_.prompt_tokens = std::ssize(prompt);
  const Runtime::StepCallback scorer = PromptScorer(prompt);
  const int64_t start = track.kv.tokens();
  const auto report = [&] {
    runtime_.reporter().Report(
        {Progress::Stage::kQuestion, {}, track.kv.tokens() - start, answer_.prompt_tokens - start});
  };
  int64_t last_row = 0;
  const Runtime::StepCallback on_step = [&](int64_t position, int64_t rows) {
    if (scorer) scorer(position, rows);
    last_row = rows - 1;
    report();
  };
  const Stopwatch reading;
  report();
  runtime_.Feed(track, prompt.subspan(start, retrieve_from - start), Reach::kWindow,
                scorer != nullptr, on_step);
  runtime_.Feed(track, prompt.subspan(retrieve_from), Reach::kRetrieve, true, on_step);
  runtime_.setup().device().Synchronize();
  Stats& stats = answer_.stats;
  if (stats.read_tokens_per_s == 0)
    stats.read_tokens_per_s = reading.Rate(answer_.prompt_tokens - start);

  Decode(track, last_row, starts_text, on_text);

  const auto since = [](const BlockCache& cache, const CacheCounters& before) {
    const CacheCounters& now = cache.counters();
    return TierStats{now.hits - before.hits, now.misses - before.misses, cache.peak_bytes()};
  };
  if (runtime_.setup().device().link() != nullptr)
    stats.device = since(runtime_.cache(), top_counters_);
  stats.host = since(runtime_.host_cache(), host_counters_);
  stats.disk_reads = runtime_.host_cache().counters().reads - host_counters_.reads;
  stats.disk = {stats.host.misses, 0, runtime_.disk().peak_bytes()};
  return std::move(answer_);
}

void Completion::Decode(Track& track, int64_t last_row, bool starts_text,
                        const TextCallback& on_text) {
  // Ids past the tokenizer's are padding.
  Picker picker(runtime_.setup(), sampling_,
                std::min(runtime_.tokenizer().size(), runtime_.setup().spec.vocab));
  StreamDecoder decoder(runtime_.tokenizer(), starts_text);
  StopFilter filter(sampling_.stop);
  const std::vector<int32_t>& ends = runtime_.end_tokens();
  const auto show = [&](const std::string& piece) {
    answer_.text += piece;
    if (on_text && !piece.empty()) on_text(piece);
  };

  Stopwatch decoding;
  bool ended = false;
  std::vector<int32_t>& tokens = answer_.tokens;
  while (!ended && !filter.stopped() && std::ssize(tokens) < sampling_.max_tokens) {
    if (!tokens.empty()) runtime_.Feed(track, {&tokens.back(), 1}, Reach::kRetrieve, true);
    const auto [token, logprob] =
        picker.Next(runtime_.transformer(), tokens.empty() ? last_row : 0, track.kv.tokens());
    if (tokens.empty()) {
      answer_.stats.first_token_s = stopwatch_.seconds();
      decoding = Stopwatch();
    }
    tokens.push_back(token);
    answer_.logprobs.push_back(logprob);
    ended = !sampling_.ignore_eos && std::find(ends.begin(), ends.end(), token) != ends.end();
    if (!ended) show(filter.Push(decoder.Push(token)));
  }
  answer_.stats.decode_tokens_per_s = decoding.Rate(std::ssize(tokens) - 1);
  if (!filter.stopped()) show(filter.Push(decoder.Finish()));
  if (!filter.stopped()) show(filter.Finish());
  answer_.finish_reason = ended || filter.stopped() ? FinishReason::kStop : FinishReason::kLength;
}

Answer Generate(Runtime& runtime, std::string_view prompt, const TextCallback& on_text,
                const Options& options) {
  Completion completion(runtime, options);
  RequireUtf8(prompt, "the prompt");
  const Encoding encoding = runtime.tokenizer().EncodeText(prompt);
  NoticeDroppedBytes(encoding, runtime.reporter());
  const std::span<const int32_t> ids = encoding.ids;
  if (ids.empty())
    throw Error(ErrorCode::kBadInput, "the prompt is empty, so there is nothing to continue");
  const Plan plan = runtime.Admit(std::ssize(ids), completion.sampling().max_tokens);

  // Nothing marks a question, so the last tokens stand for one. While attention is exact there is
  // nothing for them to retrieve, and the prompt is read in the widest steps.
  const Rules& rules = runtime.setup().rules;
  const int64_t tail = std::clamp<int64_t>(
      std::max(std::ssize(ids) - rules.tail_tokens, rules.exact_tokens), 0, std::ssize(ids) - 1);
  const int64_t stripes = tail / rules.block_tokens;
  const Reading reading = ReadDocument(runtime, ids.first(stripes * rules.block_tokens), plan,
                                       completion.PromptScorer(ids));
  completion.answer().cached_tokens = reading.resumed_tokens;
  completion.answer().stats.read_tokens_per_s = reading.tokens_per_s;
  Track track = reading.track.Fork(stripes);
  return completion.Finish(track, ids, tail, false, on_text);
}

}  // namespace longhaul
