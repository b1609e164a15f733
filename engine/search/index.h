// The search index of a document: its passages, and the shards that cover them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "engine/search/encoder/encoder.h"
#include "engine/search/passages.h"
#include "engine/search/shard.h"

namespace longhaul {

using Shards = std::vector<std::shared_ptr<const Shard>>;

struct WeightedTerm {
  Term term = 0;
  float weight = 0;
};

// Once it is complete it never changes, and any number of threads may use it.
class SearchIndex {
 public:
  // It has no shard yet. `embedder` may be null.
  SearchIndex(Passages passages, const Encoder* embedder);

  // Each takes the shards that it can use.
  void Adopt(const Shards& shards);
  void Load(const std::filesystem::path& file);
  // Makes the first of those that it lacks, with the embedder that it was given.
  void MakeNext(const Encoder* embedder);

  int32_t indexed_passages() const { return indexed_; }
  bool complete() const { return indexed_ == passages_.size(); }
  const Passages& passages() const { return passages_; }
  const Shards& shards() const { return shards_; }
  // Whether its embeddings are this model's.
  bool IsOf(const Encoder* embedder) const;

  // Whether it found a shard nowhere.
  bool Made(uint64_t key) const { return made_.contains(key); }

  int32_t PassagesWith(Term term) const;
  // The inverse document frequency of a term that so many have.
  float RarityOf(int32_t passages) const;

  // Each gives a score for every passage. The weights include the terms' rarity.
  std::vector<float> Bm25(std::span<const WeightedTerm> terms) const;
  // The sum of the weights of the terms that it has, however often and however long it is.
  std::vector<float> Coverage(std::span<const WeightedTerm> terms) const;
  std::vector<float> Cosines(const Embedding& query) const;

 private:
  bool Lacks(uint64_t key) const;
  void Place(const std::shared_ptr<const Shard>& shard);
  template <typename Gain>
  std::vector<float> Sum(std::span<const WeightedTerm> terms, const Gain& gain) const;

  Passages passages_;
  uint64_t embedder_ = 0;  // Its fingerprint.
  // By shard.
  std::vector<uint64_t> keys_;
  std::vector<int32_t> firsts_ = {0};  // And then the number of passages.
  Shards shards_;
  std::set<uint64_t> made_;
  int32_t indexed_ = 0;
  int64_t words_ = 0;
};

}  // namespace longhaul
