#include "bench/tasks/qa_file.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "io/json.h"
#include "longhaul/error.h"

namespace longhaul::bench {
namespace {

using nlohmann::json;

class Builder {
 public:
  void AddArticle(const json& article) {
    std::vector<size_t> all;
    for (const json& paragraph : article.at("paragraphs")) {
      all.push_back(NumberOf(paragraph.at("context")));
    }
    for (const json& paragraph : article.at("paragraphs")) {
      for (const json& entry : paragraph.at("qas")) {
        QaQuestion question = {entry.at("question"), {}, {NumberOf(paragraph.at("context"))}, all};
        for (const json& answer : entry.at("answers"))
          question.answers.push_back(answer.at("text"));
        if (!question.answers.empty()) set.questions.push_back(std::move(question));
      }
    }
  }

  void AddHotpotQuestion(const json& entry) {
    QaQuestion question = {entry.at("question"), {entry.at("answer").get<std::string>()}};
    for (const json& paragraph : entry.at("context")) {
      std::string text = paragraph.at(0).get<std::string>() + "\n";
      for (const json& sentence : paragraph.at(1)) text += sentence.get<std::string>();
      question.paragraphs.push_back(NumberOf(text));
    }
    set.questions.push_back(std::move(question));
  }

  QaSet set;

 private:
  size_t NumberOf(const std::string& paragraph) {
    const auto [place, fresh] = numbers_.try_emplace(paragraph, set.paragraphs.size());
    if (fresh) set.paragraphs.push_back(paragraph);
    return place->second;
  }

  std::unordered_map<std::string, size_t> numbers_;
};

}  // namespace

QaSet ParseQaFile(std::string_view text, std::string_view name) {
  const json root = ParseUnorderedJson(text, name);
  Builder builder;
  builder.set.hotpot = root.is_array();
  try {
    if (root.is_array()) {
      for (const json& entry : root) builder.AddHotpotQuestion(entry);
    } else {
      for (const json& article : root.at("data")) builder.AddArticle(article);
    }
  } catch (const json::exception& error) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} is not in the format of {}: {}", name,
                            root.is_array() ? "HotpotQA" : "SQuAD", error.what()));
  }
  if (builder.set.questions.empty()) {
    throw Error(ErrorCode::kBadInput, fmt::format("{} has no question with an answer", name));
  }
  return std::move(builder.set);
}

}  // namespace longhaul::bench
