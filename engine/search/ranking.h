// Ranks a text's passages for one question.
//
// Three finders each order them: BM25, embeddings, and the votes of the model's own attention.
// Their ranks are fused, and a cross-encoder reads the first few beside the question.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/search/index.h"
#include "engine/search/models.h"

namespace longhaul {

// For a block of the text.
struct Vote {
  ByteRange text;
  float votes = 0;
};

// The places of the highest positive scores, the best first. Ties go to the earlier.
std::vector<int32_t> Best(std::span<const float> scores, size_t count);

// Reciprocal rank fusion of lists of passages.
std::vector<float> Fuse(std::span<const std::vector<int32_t>> lists, int32_t passages);

struct Candidate {
  int32_t passage = 0;
  ByteRange core;   // Its sentence with the most of the question. All of it, if it is no prose.
  float focus = 0;  // The share of the question's terms that the core has, by their weight.
  float logit = 0;  // The reranker's.
  float score = 0;  // By all that is known, on the scale of a logit.
  bool nearest = false;  // Its embedding is the nearest to the question's.
};

class Ranker {
 public:
  static constexpr size_t kCandidates = 16;

  // The index outlives it.
  Ranker(const SearchIndex& index, std::string question);

  std::vector<int32_t> ByWords() const;
  std::vector<int32_t> ByMeaning(
      const SearchModels& models) const;  // None without an embedding model.
  // All 0 without a reranker.
  std::vector<float> Logits(const SearchModels& models, std::span<const int32_t> passages) const;

  // The best first.
  std::vector<Candidate> Rank(const SearchModels& models, std::span<const Vote> votes);

  // With its core and its focus.
  Candidate Examine(int32_t passage);
  // Sorted.
  std::vector<Term> TermsOf(int32_t passage);

  // Those of the question that the text has.
  const std::vector<WeightedTerm>& terms() const { return terms_; }
  const std::vector<WeightedTerm>& names() const { return names_; }
  // Of those, and of its words that the text lacks.
  float weight() const { return weight_; }
  Analyser& analyser() { return analyser_; }

 private:
  std::vector<Term> TermsOf(std::string_view text);
  std::vector<int32_t> ByVotes(std::span<const Vote> votes) const;

  const SearchIndex& index_;
  std::string question_;
  Analyser analyser_;
  std::vector<WeightedTerm> terms_;
  std::vector<WeightedTerm> names_;
  float weight_ = 1e-6F;
  std::vector<float> bm25_;
};

}  // namespace longhaul
