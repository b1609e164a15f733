#include "engine/decode/search_job.h"

#include <fmt/core.h>

#include <set>
#include <utility>

namespace longhaul {
namespace {

constexpr int64_t kLeastSavedWords = 200;

}  // namespace

SearchJob::SearchJob(Runtime& runtime, Completion& completion, Claim claim, SearchOrder order,
                     NextStage next)
    : Job(completion),
      runtime_(runtime),
      claim_(claim),
      order_(std::move(order)),
      next_(std::move(next)) {}

void SearchJob::Start(const Plan& /*plan*/) {
  task_.emplace(runtime_.searcher().Submit(std::move(order_)));
}

bool SearchJob::Busy(std::chrono::milliseconds patience) {
  if (!task_) return false;
  task_->Report(runtime_.reporter());
  return !task_->Wait(patience);
}

std::unique_ptr<Job> SearchJob::Finish() { return next_(task_->Finish(runtime_.reporter())); }

std::vector<std::filesystem::path> SearchFilesOf(const Reading& reading) {
  std::vector<std::filesystem::path> files;
  for (const RunName& run : RunsOf(reading)) files.push_back(run.search());
  return files;
}

void SaveSearchIndex(Runtime& runtime, const Reading& reading, const SearchIndex& index) {
  const std::vector<std::filesystem::path> files = SearchFilesOf(reading);
  if (files.empty()) return;
  try {
    const File lock = runtime.disk().folder().Lock();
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
    runtime.disk().MakeRoom(bytes);
    File file = File::OpenToUpdate(files.back());
    file.Truncate(end);
    for (const std::shared_ptr<const Shard>& shard : missing) {
      const std::string record = EncodeShard(*shard);
      file.WriteAt(std::exchange(end, end + std::ssize(record)), std::as_bytes(std::span(record)));
    }
  } catch (const Error& error) {
    runtime.reporter().Notice(
        fmt::format("the text's search index will be made again next time: {}", error.what()));
  }
}

}  // namespace longhaul
