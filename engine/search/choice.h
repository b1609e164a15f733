// Chooses the passages that an answer needs. A small model is misled by each one that it doesn't,
// so they are few where the best is clear.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/search/ranking.h"

namespace longhaul {

struct Query {
  static constexpr size_t kMostEarlier = 4;

  std::string question;
  std::vector<std::string> earlier;  // What a chat asked before it, the latest first.
  std::vector<Vote> votes;
};

struct Chosen {
  std::vector<Candidate> candidates;  // The best first.
  // Records that match as well as the best does, of which only the first are among those.
  std::vector<int32_t> equals;
  bool weak = true;  // Nothing matches the question well.
};

Chosen Choose(const SearchIndex& index, const SearchModels& models, const Query& query);

}  // namespace longhaul
