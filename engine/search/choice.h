// Chooses the passages that an answer needs. A small model is misled by each one that it doesn't,
// so they are few where the best is clear.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/search/query.h"

namespace longhaul {

struct Chosen {
  std::vector<Candidate> candidates;  // The best first.
  // Records that match as well as the best does, of which only the first are among those.
  std::vector<int32_t> equals;
  bool weak = true;  // Nothing matches the question well.
};

Chosen Choose(const SearchIndex& index, std::span<const Ranking> rankings);

}  // namespace longhaul
