#include "bench/tasks/question_file.h"

#include <fmt/core.h>

#include "engine/common/boundary.h"
#include "engine/model/config_object.h"
#include "io/strings.h"
#include "longhaul/error.h"

namespace longhaul::bench {

std::vector<LabelledQuestion> ParseQuestionFile(std::string_view text, std::string_view name,
                                                int64_t text_lines) {
  std::vector<LabelledQuestion> questions;
  int64_t number = 0;
  for (const std::string_view line : SplitAt(text, '\n')) {
    ++number;
    if (Slice(line, Trimmed(line)).empty()) continue;
    const auto object = ConfigObject::Parse(line, fmt::format("line {} of {}", number, name));
    LabelledQuestion question = {object.String("question").value_or(""), object.Strings("answers")};
    for (const int64_t own : object.Integers("evidence_lines", 1, text_lines)) {
      question.evidence.push_back({own, own});
    }
    if (question.text.empty()) object.Reject("question", "every line needs one");
    if (question.answers.empty()) object.Reject("answers", "every line needs one or more");
    if (question.evidence.empty()) object.Reject("evidence_lines", "every line needs one or more");
    questions.push_back(std::move(question));
  }
  if (questions.empty())
    throw Error(ErrorCode::kBadInput, fmt::format("{} has no questions", name));
  return questions;
}

}  // namespace longhaul::bench
