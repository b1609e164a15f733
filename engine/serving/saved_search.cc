#include "engine/serving/saved_search.h"

#include <fmt/core.h>

#include <set>
#include <utility>

namespace longhaul {
namespace {

constexpr int64_t kLeastSavedWords = 200;

}  // namespace

std::vector<std::filesystem::path> SearchFilesOf(const Prefix& prefix) {
  std::vector<std::filesystem::path> files;
  for (const SavedRange& range : SavedRanges(prefix))
    files.push_back(range.file->saved()->name.search());
  return files;
}

void SaveSearchIndex(Store& store, const Prefix& prefix, const SearchIndex& index) {
  const std::vector<std::filesystem::path> files = SearchFilesOf(prefix);
  if (files.empty() || !store.Saves()) return;
  try {
    const File lock = store.folder().Lock();
    std::set<uint64_t> saved;
    int64_t end = 0;
    for (const std::filesystem::path& file : files) {
      // One that had to be made may have a record there that is damaged.
      const auto note = [&](uint64_t key) {
        if (!index.Made(key)) saved.insert(key);
        return false;
      };
      end = ReadShards(file, note, {});
    }
    Shards missing;
    int64_t bytes = 0;
    for (const std::shared_ptr<const Shard>& shard : index.shards()) {
      // A short message may have no run of its own, and must not be kept with the text before it.
      const bool slight = shard != index.shards().front() && shard->words() < kLeastSavedWords;
      if (slight || !saved.insert(shard->key).second) continue;
      missing.push_back(shard);
      bytes += shard->bytes();
    }
    if (missing.empty()) return;
    store.disk().MakeRoom(bytes);
    File file = File::OpenToUpdate(files.back());
    file.Truncate(end);
    for (const std::shared_ptr<const Shard>& shard : missing) {
      const std::string record = EncodeShard(*shard);
      file.WriteAt(std::exchange(end, end + std::ssize(record)), std::as_bytes(std::span(record)));
    }
  } catch (const Error& error) {
    store.model().reporter().Notice(
        fmt::format("the text's search index will be made again next time: {}", error.what()));
  }
}

}  // namespace longhaul
