// A text with its search index, and no language model.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/search/excerpts.h"
#include "engine/search/searcher.h"

namespace longhaul::testing {

using NamedTexts = std::vector<std::pair<std::string, std::string>>;

// One file is its text alone, as for Document::Load.
std::shared_ptr<const Document> DocumentOf(const NamedTexts& files);

// A header, and 200 people. Hugo Moreau is on line 151.
std::string StaffTable();
// 300 lines. Those whose numbers are multiples of `error_every` are errors.
std::string ServerLog(int error_every);

class Searched : public ::testing::Test {
 protected:
  // With no search models, until a test changes `config`. A byte is a token.
  Searched();

  void Index(const NamedTexts& files);
  Excerpts Find(const Query& query, int64_t budget_tokens = 3000);

  Config config;
  std::vector<std::string> notices;
  std::shared_ptr<const SearchIndex> index;

 private:
  Reporter reporter_;
  Tokenizer tokenizer_;
  std::unique_ptr<Searcher> searcher_;
};

// Such as "notes.md:3-5".
std::vector<std::string> Places(const std::vector<Source>& sources);

}  // namespace longhaul::testing
