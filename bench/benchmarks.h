#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/model/random_model.h"
#include "longhaul/config.h"

namespace longhaul::bench {

struct SpeedOptions {
  int64_t short_tokens = 512;
  int64_t depth_tokens = 32768;
  int64_t decode_tokens = 64;
  int rounds = 7;
  std::optional<RandomShape> random;  // In place of the model and the text.
};

// Reading and decoding, on a short prompt and deep in `text`, beside the machine's limits.
void RunSpeed(const Config& config, const std::string& text, const SpeedOptions& options);

struct RecallOptions {
  int64_t tokens = 131072;
  int64_t excerpt_tokens = 3072;
  int facts = 32;
  uint32_t seed = 1;
};

// Facts planted through `text`, beside exact attention on an excerpt around each.
void RunRecall(const Config& config, const std::string& text, const RecallOptions& options);

struct SpeculationOptions {
  std::string task = "questions";
  int64_t tokens = 32768;  // Of `text`, for the task that reads it.
  int questions = 8;
};

// Each question of a task twice, by plain decoding and with the configured speculation.
void RunSpeculation(const Config& config, const std::string& text,
                    const SpeculationOptions& options);

// batch.size questions about the first `tokens` tokens of `text`, one at a time and together.
void RunBatching(const Config& config, const std::string& text, int64_t tokens);

// The wait for an answer about the first `tokens` tokens of `text`, in new processes with a cold
// page cache: the first time, and once they are saved.
void RunReopening(const Config& config, const std::string& text, int64_t tokens);

// Reading with cache.persist, beside reading without.
void RunKeeping(const Config& config, const std::string& text, int rounds);

struct PeerOptions {
  std::string program;  // A llama-bench.
  std::string file;     // Its model, if not ours.
  std::string flash = "off,on";
  int64_t depth_tokens = 0;
  int64_t prompt_tokens = 512;
  int64_t decode_tokens = 64;
  int rounds = 5;
};

void RunPeer(const Config& config, const std::string& text, const PeerOptions& options);

struct QualityOptions {
  std::vector<std::string> variants;  // Each is another model, or section.key=value.
  int64_t piece_tokens = 512;
  int64_t pieces = 16;
};

void RunQuality(const Config& config, const std::string& text, const QualityOptions& options);

}  // namespace longhaul::bench
