// One timing of reading and decoding, and the work that each must do.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "engine/runtime.h"

namespace longhaul::bench {

struct Speeds {
  double read = 0;  // Tokens a second.
  double decode = 0;
  uint64_t logits_hash = 0;  // Of the last token's.
  // While decoding: the share of retrieved blocks that the kernels' cache had, and the misses.
  double hit_rate = 1;
  double staged_bytes_per_s = 0;
  double disk_bytes_per_s = 0;
};

// Reads `prompt` after what the track holds, then decodes greedily as the engine does.
Speeds Measure(Runtime& runtime, Track track, std::span<const int32_t> prompt,
               int64_t decode_tokens);

// The length of the first `tokens` tokens of a text, which must have more.
size_t BytesOfTokens(const Config& config, const std::string& text, int64_t tokens);

// What reading does for the mean token of a short prompt.
double ReadFlops(const ModelSpec& spec, int64_t tokens);

// What decoding reads for a token that attends to `tokens`.
int64_t DecodeBytes(const Setup& setup, int64_t tokens);

}  // namespace longhaul::bench
