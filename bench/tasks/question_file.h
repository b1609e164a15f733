// Questions about one text, with their answers and the lines that hold them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace longhaul::bench {

// Counted from 1.
struct LineRange {
  int64_t first = 0;
  int64_t last = 0;
};

struct LabelledQuestion {
  std::string text;
  std::vector<std::string> answers;  // Any is right.
  std::vector<LineRange> evidence;   // All are needed.
  std::string query;                 // What a rival searches for, if not the text.
};

// JSON Lines with "question", "answers" and "evidence_lines", for a text of so many lines. Throws
// kBadInput with the line at fault.
std::vector<LabelledQuestion> ParseQuestionFile(std::string_view text, std::string_view name,
                                                int64_t text_lines);

}  // namespace longhaul::bench
