#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

#include "bench/benchmarks.h"
#include "bench/needles.h"
#include "longhaul/engine.h"

namespace longhaul::bench {
namespace {

struct Common {
  std::string model;
  std::string config_file;
  std::vector<std::string> settings;
  std::string text_file;

  void AddTo(CLI::App& command) {
    command.add_option("-m,--model", model, "A folder, a GGUF file or a Hugging Face id");
    command.add_option("--config", config_file, "A TOML file of settings");
    command.add_option("--set", settings, "section.key=value")->allow_extra_args(false);
    command.add_option("--text", text_file, "Prose to read, such as a novel");
  }

  std::string Text() const {
    if (text_file.empty()) throw Error(ErrorCode::kBadInput, "--text is required");
    return ReadTextFile(text_file);
  }

  Config MakeConfig() const {
    Config config = config_file.empty() ? Config{} : Config::FromFile(config_file);
    config.cache.persist = false;  // Or a second run would measure nothing.
    for (const std::string& setting : settings) {
      const size_t equals = setting.find('=');
      if (equals == std::string::npos) {
        throw Error(ErrorCode::kBadInput,
                    fmt::format("--set {}: expected section.key=value", setting));
      }
      config.Set(setting.substr(0, equals), setting.substr(equals + 1));
    }
    if (!model.empty()) config.model.path = model;
    config.Validate();
    return config;
  }
};

int Main(int argc, char** argv) {
  CLI::App app("Measures Longhaul on this machine.", "longhaul-bench");
  app.require_subcommand(1);
  app.option_defaults()->always_capture_default();
  const CLI::Range count(1, 1 << 30);
  Common common;

  SpeedOptions speed;
  CLI::App& speed_command =
      *app.add_subcommand("speed", "Reading and decoding, beside the hardware's limits");
  common.AddTo(speed_command);
  speed_command.add_option("--depth", speed.depth_tokens, "Tokens before the deep measurement")
      ->check(count);
  speed_command.add_option("--rounds", speed.rounds)->check(count);
  speed_command.add_option("--decode", speed.decode_tokens, "Tokens to decode in a round")
      ->check(count);
  std::string shape;
  speed_command
      .add_option("--random", shape,
                  "Random weights and tokens of this shape, in place of -m and --text")
      ->check(CLI::IsMember({"llama-3.1-8b", "tiny"}))
      ->excludes("--model", "--text");

  RecallOptions recall;
  CLI::App& recall_command =
      *app.add_subcommand("recall", "Planted facts, beside exact attention on excerpts");
  common.AddTo(recall_command);
  recall_command.add_option("--tokens", recall.tokens, "The length of the text")->check(count);
  recall_command.add_option("--excerpt", recall.excerpt_tokens, "The length of an excerpt")
      ->check(count);
  recall_command.add_option("--facts", recall.facts)->check(CLI::Range(1, kMostNeedles));
  recall_command.add_option("--seed", recall.seed);

  SpeculationOptions speculation;
  CLI::App& speculation_command =
      *app.add_subcommand("speculation", "Decoding with drafts, beside plain decoding");
  common.AddTo(speculation_command);
  speculation_command
      .add_option("task", speculation.task,
                  "copy (quote and edit passages of --text), questions, or stories (sampled)")
      ->check(CLI::IsMember({"copy", "questions", "stories"}));
  speculation_command.add_option("--tokens", speculation.tokens, "The length of the text")
      ->check(count);
  speculation_command.add_option("--questions", speculation.questions)->check(CLI::Range(1, 12));

  int64_t batch_tokens = 2048;
  CLI::App& batch_command =
      *app.add_subcommand("batch", "Questions on one text together, beside one at a time");
  common.AddTo(batch_command);
  batch_command.add_option("--tokens", batch_tokens, "The length of the text")->check(count);

  int64_t reopen_tokens = 131072;
  CLI::App& reopen_command =
      *app.add_subcommand("reopen", "The first token on a saved text, beside its first read");
  common.AddTo(reopen_command);
  reopen_command.add_option("--tokens", reopen_tokens, "The length of the text")->check(count);

  int keep_rounds = 21;
  CLI::App& keep_command = *app.add_subcommand("keep", "Reading that is saved, beside unsaved");
  common.AddTo(keep_command);
  keep_command.add_option("--rounds", keep_rounds)->check(CLI::Range(1, 1000));

  PeerOptions peer;
  CLI::App& peer_command = *app.add_subcommand("peer", "Reading and decoding, beside llama.cpp");
  common.AddTo(peer_command);
  peer_command.add_option("--llama-bench", peer.program, "The peer's program")->required();
  peer_command.add_option("--peer-model", peer.file, "Its GGUF file, if not that of -m");
  peer_command.add_option("--flash", peer.flash, "Its flash-attention settings; the better counts");
  peer_command.add_option("--depth", peer.depth_tokens, "Tokens before the measurement")
      ->check(CLI::Range(0, 1 << 30));
  peer_command.add_option("--rounds", peer.rounds)->check(CLI::Range(1, 1000));

  QualityOptions quality;
  CLI::App& quality_command = *app.add_subcommand(
      "quality", "Perplexity, and the KL divergence of variants from the model");
  common.AddTo(quality_command);
  quality_command.add_option("variants", quality.variants, "Other models, or section.key=value");
  quality_command.add_option("--tokens", quality.piece_tokens, "The length of a piece")
      ->check(CLI::Range(4, 1 << 20));
  quality_command.add_option("--pieces", quality.pieces)->check(CLI::Range(1, 1000));

  try {
    app.parse(argc, argv);
    if (!shape.empty()) speed.random = shape == "tiny" ? kTinyShape : RandomShape{};
    if (speed_command) RunSpeed(common.MakeConfig(), speed.random ? "" : common.Text(), speed);
    if (recall_command) RunRecall(common.MakeConfig(), common.Text(), recall);
    if (speculation_command) {
      const bool reads = speculation.task == "copy";
      RunSpeculation(common.MakeConfig(), reads ? common.Text() : "", speculation);
    }
    if (batch_command) RunBatching(common.MakeConfig(), common.Text(), batch_tokens);
    if (reopen_command) RunReopening(common.MakeConfig(), common.Text(), reopen_tokens);
    if (keep_command) RunKeeping(common.MakeConfig(), common.Text(), keep_rounds);
    if (peer_command) RunPeer(common.MakeConfig(), common.Text(), peer);
    if (quality_command) RunQuality(common.MakeConfig(), common.Text(), quality);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return error.code() == ErrorCode::kBadInput     ? 2
           : error.code() == ErrorCode::kDoesNotFit ? 3
                                                    : 1;
  }
}

}  // namespace
}  // namespace longhaul::bench

int main(int argc, char** argv) { return longhaul::bench::Main(argc, argv); }
