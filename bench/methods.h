// The ways to answer questions about a text that the benchmarks set side by side, on one model.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bench/benchmarks.h"
#include "bench/tasks/question_file.h"
#include "engine/search/searcher.h"
#include "engine/tokenizer/tokenizer.h"
#include "longhaul/engine.h"

namespace longhaul::bench {

// docs/harness.md describes them. The others are compared with the first.
const std::vector<std::string>& MethodNames();

class Methods {
 public:
  using Judge = std::function<Row(const LabelledQuestion&, const Answer&)>;

  // The session outlives it.
  Methods(Session& session, MethodOptions options);

  // Asks what the journal lacks, and prints the table of every method on every question.
  void Compare(std::string_view kind, const std::string& set,
               std::span<const LabelledQuestion> questions, int64_t answer_tokens,
               const Judge& judge);

  // Of the text, by their numbers from 1.
  std::string_view Lines(int64_t first, int64_t last) const;
  const Tokenizer& tokenizer() const { return tokenizer_; }
  int64_t lines() const { return std::ssize(line_starts_) - 1; }

 private:
  using Record = std::function<void(size_t index, const Answer&)>;

  // A rival's passages and where they are.
  struct Found {
    std::string text;
    Answer answer;
  };

  void Ask(const std::string& method, std::span<const LabelledQuestion* const> questions,
           int64_t answer_tokens, const Record& record);
  Found Find(const std::string& method, const LabelledQuestion& question);
  Found Search(const std::string& method, const std::string& question, const SearchIndex& index,
               const SearchModels& models) const;

  Session& session_;
  MethodOptions options_;
  std::vector<size_t> line_starts_;  // And then one past the text's end.
  Reporter reporter_;
  Tokenizer tokenizer_;
  std::shared_ptr<const SearchIndex> index_;
  Searcher searcher_;
};

}  // namespace longhaul::bench
