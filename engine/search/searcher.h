// The thread that builds search indexes and searches them, so that no step of the model waits.
//
// Tasks take turns, a shard at a time, so one long text holds up no question about another.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "engine/common/reporter.h"
#include "engine/search/index.h"
#include "engine/search/models.h"

namespace longhaul {

struct SearchOrder {
  // The index, or else the document to make it of and the files that may have its shards.
  std::shared_ptr<const SearchIndex> index;
  std::shared_ptr<const Document> document;
  std::vector<std::filesystem::path> files;
  bool quick = false;  // Only a short text's index has embeddings, which take most of the time.
  // If set, it runs on the searcher's thread once the index is complete. It may outlive its task,
  // so it owns what it uses.
  std::function<void(const SearchIndex&, const SearchModels&)> search;

  // In place of all that, work for one encoder. It is called until it returns true.
  std::function<bool(const Encoder&)> encode;
  bool reranks = false;
};

// An order's owner's side of it. Destroying it cancels what is left.
class SearchTask {
 public:
  SearchTask(SearchTask&&) = default;
  SearchTask& operator=(SearchTask&&) = delete;
  ~SearchTask();

  // Whether it has ended, after waiting that long at most.
  bool Wait(std::chrono::milliseconds most) const;
  // Passes its notices and progress on, from the calling thread.
  void Report(Reporter& reporter) const;
  // Waits for its end, reporting meanwhile. Throws what it did, once, or a cancellation.
  std::shared_ptr<const SearchIndex> Finish(Reporter& reporter) const;

 private:
  friend class Searcher;
  struct State;
  explicit SearchTask(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

class Searcher {
 public:
  // Its thread starts with the first order. Its tasks end before it does.
  explicit Searcher(const Config& config) : models_(config), recent_bytes_(RecentBytes(config)) {}
  Searcher(const Searcher&) = delete;
  Searcher& operator=(const Searcher&) = delete;
  ~Searcher();

  // The most that it takes: for its models, and for the indexes of texts of so many tokens.
  static int64_t ModelBytes(const Config& config);
  static int64_t IndexBytes(int64_t tokens);

  SearchTask Submit(SearchOrder order);

 private:
  using State = SearchTask::State;

  static int64_t RecentBytes(const Config& config);

  void Run();
  // False while there is more to do.
  bool Advance(State& task);
  void Remember(const Shards& shards);

  // The thread's own.
  SearchModelLoader models_;
  int64_t recent_bytes_;
  State* current_ = nullptr;
  std::deque<Shards> recent_;  // Of the latest indexes, the newest last.

  std::mutex mutex_;  // For the two below.
  std::deque<std::shared_ptr<State>> queue_;
  bool stopping_ = false;
  std::condition_variable wake_;
  std::thread thread_;
};

}  // namespace longhaul
