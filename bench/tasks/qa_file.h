// Question-answering files in the formats of SQuAD (1.1 and 2.0) and HotpotQA.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace longhaul::bench {

struct QaQuestion {
  std::string text;
  std::vector<std::string> answers;
  std::vector<size_t> paragraphs;  // That come with it.
  std::vector<size_t> related;     // The rest of their article.
};

struct QaSet {
  bool hotpot = false;
  std::vector<std::string> paragraphs;  // All different.
  std::vector<QaQuestion> questions;    // Only those that have an answer.
};

QaSet ParseQaFile(std::string_view text, std::string_view name);

}  // namespace longhaul::bench
