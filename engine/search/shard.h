// The index of some consecutive passages: their terms and their embeddings.
//
// A shard is named by a hash of its passages and of all that shapes its bits, and says nothing of
// where they stand. So a text that has grown or changed finds most of its shards made already.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "engine/search/words.h"

namespace longhaul {

struct Posting {
  Term term = 0;
  uint16_t passage = 0;  // In its shard.
  uint16_t count = 0;
};

// A unit vector, a byte to a channel.
struct Embedding {
  explicit Embedding(std::span<const float> vector);

  std::vector<int8_t> codes;
  float scale = 0;
};

struct Shard {
  static constexpr int32_t kMostPassages = 256;

  // Adds a passage's terms. Call Sort after the last.
  void Add(std::vector<Term> terms, uint32_t length);
  void Sort();
  void Add(const Embedding& embedding);

  std::span<const Posting> Find(Term term) const;
  float Cosine(int32_t passage, const Embedding& query) const;

  int32_t passages() const { return static_cast<int32_t>(lengths.size()); }
  int64_t words() const { return std::accumulate(lengths.begin(), lengths.end(), int64_t{0}); }
  int64_t bytes() const;

  uint64_t key = 0;
  std::vector<uint32_t> lengths;  // By passage, in words.
  std::vector<Posting> postings;  // By term, then passage.
  std::vector<float> scales;      // Both are empty without an embedding model.
  std::vector<int8_t> codes;
};

// As a record of a file of shards. docs/format.md describes it.
std::string EncodeShard(const Shard& shard);

// Calls `found` for each shard of a file that is wanted and sound. A missing file has none. Gives
// the offset at which a record may be added.
int64_t ReadShards(const std::filesystem::path& path,
                   const std::function<bool(uint64_t key)>& wanted,
                   const std::function<void(Shard)>& found);

}  // namespace longhaul
