// A generated text with questions about it, and the making of one to a length.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace longhaul::bench {

struct Sample {
  std::string task;
  std::string question;
  std::vector<std::string> answers;
  int64_t answer_tokens = 0;
  bool any_answer = false;      // Else the score is the share of them that is given.
  std::optional<double> band;   // Of the grid: the least depth of its row, in percent.
  std::vector<size_t> offsets;  // Of its facts in the text.
};

struct Trial {
  std::string text;
  std::vector<Sample> samples;
};

struct Fact {
  std::string text;  // With the blank space after it.
  double depth = 0;
  size_t sample = 0;
};

// Writes the filler's pieces with the facts between them.
Trial Assemble(std::span<const std::string> filler, std::vector<Fact> facts,
               std::vector<Sample> samples);

using TokenCounter = std::function<int64_t(std::string_view)>;

// The trial that `make` gives for a count of pieces, up to `most_pieces`, that has nearly `tokens`
// tokens and no more. `source` names the pieces, in case they are too few.
Trial FitTo(int64_t tokens, const TokenCounter& count, int64_t most_pieces, std::string_view source,
            const std::function<Trial(int64_t pieces)>& make);

}  // namespace longhaul::bench
