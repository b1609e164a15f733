// Longhaul and llama.cpp's llama-bench take turns on one file, and ratios are taken within a round.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <vector>

#include "bench/benchmarks.h"
#include "bench/measure.h"
#include "bench/program.h"
#include "io/file.h"
#include "io/json.h"

namespace longhaul::bench {
namespace {

std::string OutputOf(const std::vector<std::string>& words) {
  std::array<int, 2> ends = {};
  if (pipe(ends.data()) != 0) throw FileError(errno, "start", words[0]);
  const File from(ends[0], words[0]);
  Program program(words, File(ends[1], words[0]).descriptor());
  std::string output = ReadToEnd(from.descriptor(), words[0], kMostSettingsBytes);
  program.Wait();
  return output;
}

// The better of its flash-attention settings, for reading and for decoding apart.
Speeds MeasurePeer(const PeerOptions& options, const std::string& file, int threads) {
  const std::string output = OutputOf(
      {options.program, "-m", file, "-t", std::to_string(threads), "-p",
       std::to_string(options.prompt_tokens), "-n", std::to_string(options.decode_tokens), "-d",
       std::to_string(options.depth_tokens), "-fa", options.flash, "-r", "1", "-o", "json"});
  Speeds speeds;
  try {
    for (const nlohmann::json& test : ParseUnorderedJson(output, options.program)) {
      double& best = test.at("n_prompt") > 0 ? speeds.read : speeds.decode;
      best = std::max(best, test.at("avg_ts").get<double>());
    }
  } catch (const nlohmann::json::exception& error) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} is no llama-bench: {}", options.program, error.what()));
  }
  return speeds;
}

}  // namespace

void RunPeer(Session& session, const PeerOptions& options) {
  Core core(session.config, session.monitor);
  const Setup& setup = core.model.setup();
  const int64_t depth = options.depth_tokens;
  if (depth % setup.policy.block_tokens != 0) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("--depth must be a multiple of {}", setup.policy.block_tokens));
  }
  const std::vector<int32_t> all =
      EncodeAtLeast(core.model.tokenizer(), session.RequireText(),
                    depth + (options.rounds + 1) * options.prompt_tokens)
          .ids;
  std::shared_ptr<const Prefix> document;
  // Both start at the depth, as llama-bench's do.
  const auto measure = [&](int round) {
    const auto prompt =
        std::span(all).subspan(depth + round * options.prompt_tokens, options.prompt_tokens);
    const auto start = [&] { return GoOnFrom(core, *document, depth); };
    Speeds speeds = Measure(core, start(), prompt.first(1), options.decode_tokens);
    speeds.read = Measure(core, start(), prompt, 1).read;
    return speeds;
  };

  const std::string file = options.file.empty() ? session.config.model.path : options.file;
  std::vector<Row> rows;
  for (int round = 0; round < options.rounds; ++round) {
    const std::string key = session.Key(
        fmt::format("{} {} {} {} {}", options.program, file, options.flash, depth, round));
    const auto make = [&]() -> Row {
      if (!document) {
        document = PrefillTokens(core, std::span(all).first(depth),
                                 options.prompt_tokens + options.decode_tokens);
        measure(options.rounds);  // llama-bench warms up too.
      }
      const Speeds ours = measure(round);
      const Speeds peer = MeasurePeer(options, file, setup.threads);
      fmt::print(stderr, "round {} of {} is done\n", round + 1, options.rounds);
      return {{"depth", depth},
              {"read", ours.read},
              {"peer_read", peer.read},
              {"read_ratio", ours.read / peer.read},
              {"decode", ours.decode},
              {"peer_decode", peer.decode},
              {"decode_ratio", ours.decode / peer.decode},
              {"logits", fmt::format("{:016x}", ours.logits_hash)}};
    };
    rows.push_back(session.journal.FindOrAdd("peer", key, make));
  }
  Row median = {{"logits", "(the medians)"}};
  for (const Cell& cell : rows.front()) {
    for (const auto& [at, figure] : Medians(rows, "depth", cell.name.c_str())) {
      median.emplace_back(cell.name, figure.value);
    }
  }
  rows.push_back(median);
  fmt::print("{} on {}, in tokens/s\n{}", setup.files->name(), core.admission.Admit({}).device,
             ToText(Summarise(rows)));
}

}  // namespace longhaul::bench
