// A tiny model, with settings so small that a few hundred tokens retrieve, evict and spill.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/api/blocking.h"
#include "longhaul/engine.h"
#include "tests/support/faulty_file.h"
#include "tests/support/files.h"
#include "tests/support/tiny_model.h"

namespace longhaul::testing {

// Seeded sentences of made-up prose, cut to `bytes`. To a tiny model, a byte is a token.
std::string Prose(size_t bytes, uint32_t seed = 1);
std::vector<int32_t> ByteTokens(std::string_view text);

// Equal bit for bit, and not empty.
::testing::AssertionResult Identical(std::span<const float> a, std::span<const float> b);
float LargestDifference(std::span<const float> a, std::span<const float> b);

// Appends the logits of every row that `tokens` make on `sequence`.
void FeedForLogits(Core& core, Sequence& seq, std::span<const int32_t> tokens, AttentionMode mode,
                   std::vector<float>& logits);

// Reads `tokens` but for the last `tail`, which retrieve: half of them together, and the others one
// by one. Gives all their logits.
std::vector<float> TailLogits(Core& core, std::span<const int32_t> tokens, int64_t tail = 40);

// Reads `text`, and asks about it.
Answer AskText(Core& core, const std::string& text, const std::string& question);

class Rig : public ::testing::Test {
 protected:
  static constexpr int64_t kBlockTokens = 16;
  static constexpr int64_t kTopK = 4;
  static constexpr int64_t kAnswerTokens = 8;

  Rig();

  // Replaces the model.
  void Write(const TinyModel& model) const;

  // Gives every cache above the disk this size.
  void SetCaches(const std::string& size);

  // These use the members below as they stand.
  std::unique_ptr<Core> Start();
  Answer Ask(const std::string& text, const std::string& question = "Who found the kettle?");

  // Puts the disk tier behind faults that the test can change at any time.
  std::shared_ptr<FileFaults> UseFaultyDisk();

  std::vector<std::filesystem::path> FilesIn(const std::string& cache_folder) const;

  TempDir dir;
  Config config;
  Monitor monitor;  // Fills `notices`.
  Platform platform;
  std::vector<std::string> notices;
};

}  // namespace longhaul::testing
