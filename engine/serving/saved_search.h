// A text's search index is kept beside the runs of its KV.
#pragma once

#include <filesystem>
#include <vector>

#include "engine/contexts/store.h"
#include "engine/search/index.h"
#include "engine/serving/prefix.h"

namespace longhaul {

// The files in which the runs of a prefix keep the shards of their texts' search indexes.
std::vector<std::filesystem::path> SearchFilesOf(const Prefix& prefix);

// Adds the shards that those lack to the last of them. A failure costs a notice.
void SaveSearchIndex(Store& store, const Prefix& prefix, const SearchIndex& index);

}  // namespace longhaul
