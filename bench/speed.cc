// Every round measures the limits and all four speeds, one after another, and ratios are taken
// within a round. A noisy machine then moves both sides of a ratio together.
#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "bench/benchmarks.h"
#include "bench/limits.h"
#include "bench/measure.h"
#include "engine/decode/reader.h"
#include "io/disk_speed.h"

namespace longhaul::bench {
namespace {

struct Round {
  double flops = 0;
  double bandwidth = 0;
  double disk = 0;  // Bytes a second, of blocks read at random.
  Speeds shallow;
  Speeds deep;
};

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
  Platform platform;
  if (options.random)
    platform.files = MakeRandomModel(*options.random, std::filesystem::temp_directory_path());
  Runtime runtime(config, {}, platform);
  const Setup& setup = runtime.setup();
  // Each round has a prompt of its own, or the cache would know its selections from the last.
  const int64_t prompts_tokens = options.rounds * options.short_tokens;
  const std::vector<int32_t> all =
      options.random ? RandomTokens(*options.random, options.depth_tokens + prompts_tokens)
                     : runtime.tokenizer().EncodeText(text).ids;
  const int64_t stripes = options.depth_tokens / setup.rules.block_tokens;
  const int64_t depth = stripes * setup.rules.block_tokens;
  if (std::ssize(all) < depth + prompts_tokens) {
    throw Error(ErrorCode::kBadInput, fmt::format("the text has {} tokens, and {} are needed",
                                                  all.size(), depth + prompts_tokens));
  }
  Limits limits(setup, std::min<int64_t>(DecodeBytes(setup, 0), 1 << 30));
  const Plan plan = runtime.Admit({depth + options.short_tokens, options.decode_tokens});
  const Reading document = ReadDocument(runtime, std::span(all).first(depth), plan);

  std::vector<Round> rounds(options.rounds);
  for (Round& round : rounds) {
    const auto prompt = std::span(all).subspan(
        depth + (&round - rounds.data()) * options.short_tokens, options.short_tokens);
    round.flops = limits.FlopsPerSecond();
    round.shallow = Measure(runtime, runtime.NewTrack(), prompt, options.decode_tokens);
    round.bandwidth = limits.BytesPerSecond();
    round.deep = Measure(runtime, document.track.Fork(stripes), prompt, options.decode_tokens);
    if (plan.disk_bytes == 0) continue;
    round.disk = MeasureDisk(setup.cache_dir, IoMethodFor(config.cache),
                             std::min<int64_t>(plan.disk_bytes, 1 << 30),
                             setup.geometry.slot_bytes(), runtime.reporter().NoticeCallback())
                     .random_read_bytes_per_s;
  }

  const double flops = ReadFlops(setup.spec, options.short_tokens);
  const auto bytes =
      static_cast<double>(DecodeBytes(setup, options.short_tokens + options.decode_tokens / 2));
  fmt::print(
      "{} on {}\nshort: {} tokens; deep: the same after {}, which were read at {:.0f} tokens/s\n\n",
      setup.files->name(), plan.device, options.short_tokens, depth, document.tokens_per_s);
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
  PrintRow("deep: decode, % of blocks in the cache", rounds,
           [](const Round& r) { return 100 * r.deep.hit_rate; });
  PrintRow("deep: decode, staged GB/s", rounds,
           [](const Round& r) { return r.deep.staged_bytes_per_s / 1e9; });
  if (plan.disk_bytes > 0) {
    PrintRow("the drive's random reads, GB/s", rounds, [](const Round& r) { return r.disk / 1e9; });
    PrintRow("deep decode, % of the drive's rate", rounds,
             [](const Round& r) { return 100 * r.deep.disk_bytes_per_s / r.disk; });
  }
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
