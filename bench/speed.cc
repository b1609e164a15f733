// Every round measures the limits and all four speeds, one after another, and ratios are taken
// within a round. A noisy machine then moves both sides of a ratio together.
#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "bench/benchmarks.h"
#include "bench/limits.h"
#include "engine/decode/reader.h"
#include "engine/decode/sampler.h"
#include "engine/plan/estimate.h"
#include "engine/stopwatch.h"
#include "io/checksum.h"

namespace longhaul::bench {
namespace {

struct Speeds {
  double read = 0;  // Tokens a second.
  double decode = 0;
  uint64_t logits_hash = 0;
};

struct Round {
  double flops = 0;
  double bandwidth = 0;
  Speeds shallow;
  Speeds deep;
};

// Reads `prompt` after what the track holds, then decodes greedily as the engine does.
Speeds Measure(Runtime& runtime, Track track, std::span<const int32_t> prompt,
               int64_t decode_tokens) {
  Speeds speeds;
  const Stopwatch reading;
  runtime.Feed(track, prompt, Reach::kWindow, false, [&](int64_t, int64_t) {
    if (track.kv.tokens() > runtime.setup().rules.exact_tokens) runtime.UpdateIndex(track);
  });
  speeds.read = reading.Rate(std::ssize(prompt));

  Sampler sampler({}, runtime.setup().spec.vocab);
  int32_t token = prompt.front();
  const Stopwatch decoding;
  for (int64_t i = 0; i < decode_tokens; ++i) {
    runtime.Feed(track, {&token, 1}, Reach::kRetrieve, true);
    const std::span<const float> logits = runtime.transformer().Logits(0);
    LogSumExp(logits);
    token = sampler.Pick(logits, track.kv.tokens());
    speeds.logits_hash = Checksum(std::as_bytes(logits), speeds.logits_hash);
  }
  speeds.decode = decoding.Rate(decode_tokens);
  return speeds;
}

// What reading does for the mean token of a short prompt: every layer but the last, where it stops
// once the keys and values are made.
double ReadFlops(const ModelSpec& spec, int64_t tokens) {
  const int64_t layer =
      2 * LayerParameters(spec) / spec.layers + 2 * tokens * spec.heads * spec.head_dim;
  const int64_t projections = 2 * spec.hidden * (spec.heads + 2 * spec.kv_heads) * spec.head_dim;
  return static_cast<double>((spec.layers - 1) * layer + projections);
}

void PrintRow(const char* name, const std::vector<Round>& rounds,
              const std::function<double(const Round&)>& figure, const std::string& note = "") {
  std::vector<double> values(rounds.size());
  std::transform(rounds.begin(), rounds.end(), values.begin(), figure);
  std::sort(values.begin(), values.end());
  fmt::print("{:40}{:9.1f}{:9.1f}{:9.1f}  {}\n", name, values[values.size() / 2], values.front(),
             values.back(), note);
}

}  // namespace

void RunSpeed(const Config& config, const std::string& text, const SpeedOptions& options) {
  Runtime runtime(config, {});
  const Setup& setup = runtime.setup();
  const std::vector<int32_t> all = runtime.tokenizer().EncodeText(text).ids;
  const int64_t stripes = options.depth_tokens / setup.rules.block_tokens;
  const int64_t depth = stripes * setup.rules.block_tokens;
  if (std::ssize(all) < depth + options.short_tokens) {
    throw Error(ErrorCode::kBadInput, fmt::format("the text has {} tokens, and {} are needed",
                                                  all.size(), depth + options.short_tokens));
  }
  const Plan plan = runtime.Admit(depth + options.short_tokens, options.decode_tokens);
  const int64_t weight_bytes =
      (LayerParameters(setup.spec) + setup.spec.vocab * setup.spec.hidden) *
      SizeOf(setup.spec.stored_type);
  Limits limits(setup, std::min<int64_t>(weight_bytes, 1 << 30));
  const Reading document = ReadDocument(runtime, std::span(all).first(depth), plan);
  const auto prompt = std::span(all).subspan(depth, options.short_tokens);

  std::vector<Round> rounds(options.rounds);
  for (Round& round : rounds) {
    round.flops = limits.FlopsPerSecond();
    round.shallow = Measure(runtime, runtime.NewTrack(), prompt, options.decode_tokens);
    round.bandwidth = limits.BytesPerSecond();
    round.deep = Measure(runtime, document.track.Fork(stripes), prompt, options.decode_tokens);
  }

  const double flops = ReadFlops(setup.spec, options.short_tokens);
  const auto bytes =
      static_cast<double>(weight_bytes + (options.short_tokens + options.decode_tokens / 2) *
                                             setup.geometry.lanes * setup.spec.head_dim * 4);
  fmt::print(
      "{} on {}\nshort: {} tokens; deep: the same after {}, which were read at {:.0f} tokens/s\n\n",
      config.model.path, plan.device, options.short_tokens, depth, document.tokens_per_s);
  fmt::print("{:40}{:>9}{:>9}{:>9}\n", fmt::format("over {} rounds", rounds.size()), "median",
             "least", "most");
  PrintRow("multiply-add peak, GFLOP/s", rounds, [](const Round& r) { return r.flops / 1e9; });
  PrintRow("memory bandwidth, GB/s", rounds, [](const Round& r) { return r.bandwidth / 1e9; });
  PrintRow("short: read, tokens/s", rounds, [](const Round& r) { return r.shallow.read; });
  PrintRow(
      "short: decode, tokens/s", rounds, [](const Round& r) { return r.shallow.decode; },
      fmt::format("logits {:016x}", rounds.front().shallow.logits_hash));
  PrintRow("short: decode, GB/s", rounds,
           [&](const Round& r) { return r.shallow.decode * bytes / 1e9; });
  PrintRow("deep: read, tokens/s", rounds, [](const Round& r) { return r.deep.read; });
  PrintRow(
      "deep: decode, tokens/s", rounds, [](const Round& r) { return r.deep.decode; },
      fmt::format("logits {:016x}", rounds.front().deep.logits_hash));
  PrintRow("short read, % of the peak", rounds,
           [&](const Round& r) { return 100 * r.shallow.read * flops / r.flops; });
  PrintRow("short decode, % of the bandwidth", rounds,
           [&](const Round& r) { return 100 * r.shallow.decode * bytes / r.bandwidth; });
  PrintRow("deep read, % of short", rounds,
           [](const Round& r) { return 100 * r.deep.read / r.shallow.read; });
  PrintRow("deep decode, % of short", rounds,
           [](const Round& r) { return 100 * r.deep.decode / r.shallow.decode; });
}

}  // namespace longhaul::bench
