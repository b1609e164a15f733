// Longhaul and llama.cpp's llama-bench take turns on one file, and ratios are taken within a round.
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <vector>

#include "bench/benchmarks.h"
#include "bench/measure.h"
#include "engine/decode/reader.h"
#include "io/file.h"
#include "io/json.h"

namespace longhaul::bench {
namespace {

std::string OutputOf(std::vector<std::string> words) {
  std::array<int, 2> ends = {};
  if (pipe(ends.data()) != 0) throw FileError(errno, "start", words[0]);
  const File from(ends[0], words[0]);
  pid_t child = 0;
  {
    const File to(ends[1], words[0]);
    std::vector<char*> arguments(words.size() + 1);
    std::transform(words.begin(), words.end(), arguments.begin(),
                   [](std::string& word) { return word.data(); });
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, to.descriptor(), STDOUT_FILENO);
    const int error =
        posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw FileError(error, "start", words[0]);
  }
  std::string output = ReadToEnd(from.descriptor(), words[0], kMostSettingsBytes);
  int status = 0;
  if (waitpid(child, &status, 0) < 0 || status != 0) {
    throw Error(ErrorCode::kIo, fmt::format("{} failed", words[0]));
  }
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

void RunPeer(const Config& config, const std::string& text, const PeerOptions& options) {
  Runtime runtime(config, {});
  const Setup& setup = runtime.setup();
  const std::vector<int32_t> all = runtime.tokenizer().EncodeText(text).ids;
  const int64_t depth = options.depth_tokens;
  const int64_t needed = depth + (options.rounds + 1) * options.prompt_tokens;
  if (std::ssize(all) < needed || depth % setup.rules.block_tokens != 0) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("the text must have {} tokens, and the depth be whole blocks", needed));
  }
  const Plan plan = runtime.Admit({depth + options.prompt_tokens, options.decode_tokens});
  const Reading document = ReadDocument(runtime, std::span(all).first(depth), plan);
  // Both start at the depth, as llama-bench's do.
  const auto measure = [&](int round) {
    const auto prompt =
        std::span(all).subspan(depth + round * options.prompt_tokens, options.prompt_tokens);
    const auto start = [&] { return document.track.Fork(depth / setup.rules.block_tokens); };
    Speeds speeds = Measure(runtime, start(), prompt.first(1), options.decode_tokens);
    speeds.read = Measure(runtime, start(), prompt, 1).read;
    return speeds;
  };
  measure(options.rounds);  // llama-bench warms up too.

  const std::string file = options.file.empty() ? config.model.path : options.file;
  fmt::print(
      "{} on {}, at a depth of {}, in tokens/s\n{:8}{:>9}{:>9}{:>7}{:>9}{:>9}{:>7}  logits\n",
      setup.files->name(), plan.device, depth, "", "read", "peer", "ratio", "decode", "peer",
      "ratio");
  std::array<std::vector<double>, 6> columns;
  const auto print = [&](const std::string& name, const auto& pick, const std::string& note) {
    fmt::print("{:8}{:9.1f}{:9.1f}{:7.2f}{:9.1f}{:9.1f}{:7.2f}  {}\n", name, pick(0), pick(1),
               pick(2), pick(3), pick(4), pick(5), note);
    std::fflush(stdout);
  };
  for (int round = 0; round < options.rounds; ++round) {
    const Speeds ours = measure(round);
    const Speeds peer = MeasurePeer(options, file, setup.threads);
    const std::array row = {ours.read,   peer.read,   ours.read / peer.read,
                            ours.decode, peer.decode, ours.decode / peer.decode};
    for (size_t i = 0; i < row.size(); ++i) columns[i].push_back(row[i]);
    print(
        std::to_string(round + 1), [&](int i) { return row[i]; },
        fmt::format("{:016x}", ours.logits_hash));
  }
  for (std::vector<double>& column : columns) std::sort(column.begin(), column.end());
  print(
      "median", [&](int i) { return columns[i][options.rounds / 2]; }, "");
}

}  // namespace longhaul::bench
