#include "engine/search/searcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <system_error>
#include <utility>

#include "engine/common/typed.h"

namespace longhaul {
namespace {

constexpr size_t kMostRecent = 64;
constexpr int32_t kMostQuickPassages = 96;

}  // namespace

struct SearchTask::State {
  void Note(Progress::Stage stage, std::string_view name, int64_t done, int64_t total) {
    const std::lock_guard lock(mutex);
    // Only a stage's first report and its last have to arrive.
    const auto is_same = [&](const Step& step) { return step.stage == stage && step.name == name; };
    if (steps.size() > 1 && is_same(steps.back()) && is_same(steps[steps.size() - 2]))
      steps.pop_back();
    steps.push_back({stage, std::string(name), done, total});
  }

  struct Step {
    Progress::Stage stage;
    std::string name;
    int64_t done;
    int64_t total;
  };

  // The searcher's, until it has ended.
  SearchOrder order;
  std::shared_ptr<SearchIndex> growing;
  std::exception_ptr fault;

  std::atomic<bool> cancelled = false;
  std::mutex mutex;  // For those below.
  std::condition_variable wake;
  bool ended = false;
  std::vector<std::string> notices;
  std::vector<Step> steps;
};

SearchTask::~SearchTask() {
  if (state_ != nullptr) state_->cancelled = true;
}

bool SearchTask::Wait(std::chrono::milliseconds most) const {
  std::unique_lock lock(state_->mutex);
  return state_->ended ||
         (most.count() > 0 && state_->wake.wait_for(lock, most, [&] { return state_->ended; }));
}

void SearchTask::Report(Reporter& reporter) const {
  std::unique_lock lock(state_->mutex);
  const std::vector<std::string> notices = std::exchange(state_->notices, {});
  const std::vector<State::Step> steps = std::exchange(state_->steps, {});
  lock.unlock();
  for (const std::string& notice : notices) reporter.Notice(notice);
  for (const auto& [stage, name, done, total] : steps) reporter.Report({stage, name, done, total});
}

std::shared_ptr<const SearchIndex> SearchTask::Finish(Reporter& reporter) const {
  while (!Wait(std::chrono::milliseconds(20))) {
    Report(reporter);
    reporter.ThrowIfCancelled();
  }
  Report(reporter);
  // It is taken, so that the searcher's thread has no share in an exception that this one reads.
  if (state_->fault) std::rethrow_exception(std::exchange(state_->fault, nullptr));
  return state_->order.index;
}

Searcher::~Searcher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

// Of the shards that are kept for texts that may come again, beside those of the latest. Only
// embeddings take long to make again.
int64_t Searcher::RecentBytes(const Config& config) {
  return config.search.embedder == "off" ? 0 : 16 << 20;
}

int64_t Searcher::ModelBytes(const Config& config) {
  return SearchModelLoader::Bytes(config) + RecentBytes(config);
}

int64_t Searcher::IndexBytes(int64_t tokens) {
  constexpr int64_t kBytesPerToken = 96;  // Prose takes about a sixth of it.
  // The second term is for the words of the shard that is being made.
  return tokens * kBytesPerToken + std::min<int64_t>(8 << 20, tokens * 64);
}

SearchTask Searcher::Submit(SearchOrder order) {
  const auto state = std::make_shared<State>();
  state->order = std::move(order);
  const std::lock_guard lock(mutex_);
  try {
    if (!thread_.joinable()) thread_ = std::thread([this] { Run(); });
  } catch (const std::system_error& error) {
    throw Error(ErrorCode::kDoesNotFit,
                fmt::format("cannot start the search's thread: {}", error.code().message()));
  }
  queue_.push_back(state);
  wake_.notify_one();
  return SearchTask(state);
}

void Searcher::Run() {
  for (;;) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    // It goes to the back now, so that nothing below can fail to put it there.
    std::rotate(queue_.begin(), queue_.begin() + 1, queue_.end());
    const std::shared_ptr<State> task = queue_.back();
    lock.unlock();
    current_ = task.get();
    try {
      if (!Typed([&] { return Advance(*task); })) continue;
    } catch (...) {
      task->fault = std::current_exception();
    }
    lock.lock();
    std::erase(queue_, task);
    lock.unlock();
    const std::lock_guard ending(task->mutex);
    task->ended = true;
    task->wake.notify_all();
  }
}

bool Searcher::Advance(State& task) {
  if (task.cancelled) return true;
  SearchOrder& order = task.order;
  // A model's files keep these, and so call them for whichever task is at hand.
  const FetchCallbacks callbacks = {.notice =
                                        [this](const std::string& text) {
                                          const std::lock_guard lock(current_->mutex);
                                          current_->notices.push_back(text);
                                        },
                                    .progress =
                                        [this](std::string_view file, int64_t done, int64_t total) {
                                          current_->Note(Progress::Stage::kDownload, file, done,
                                                         total);
                                          if (current_->cancelled)
                                            throw Error(ErrorCode::kCancelled, "cancelled");
                                        }};
  if (order.encode) return order.encode(models_.Require(order.reranks, callbacks));
  if (order.index == nullptr && task.growing == nullptr) {
    Passages passages(order.document);
    const Encoder* embedder = models_.Load(passages.language(), callbacks).embedder;
    if (order.quick && passages.size() > kMostQuickPassages) embedder = nullptr;
    task.growing = std::make_shared<SearchIndex>(std::move(passages), embedder);
    for (const Shards& shards : recent_) task.growing->Adopt(shards);
    for (const std::filesystem::path& file : order.files) task.growing->Load(file);
  }
  const SearchIndex& index = order.index != nullptr ? *order.index : *task.growing;
  const SearchModels models = models_.Load(index.passages().language(), callbacks);
  if (order.index == nullptr) {
    // Other tasks may have made some, since the replies to one call each have their own.
    for (const Shards& shards : recent_) task.growing->Adopt(shards);
    const auto report = [&] {
      task.Note(Progress::Stage::kIndex, {}, index.indexed_passages(), index.passages().size());
    };
    if (!index.complete()) {
      report();
      task.growing->MakeNext(models.embedder);
      report();
    }
    Remember(index.shards());
    if (!index.complete()) return false;
    order.index = task.growing;
  }
  if (order.search) order.search(index, models);
  return true;
}

void Searcher::Remember(const Shards& shards) {
  Shards own = shards;
  std::erase(own, nullptr);
  std::ranges::sort(own);
  int64_t bytes = 0;
  for (auto other = recent_.rbegin(); other != recent_.rend(); ++other) {
    std::erase_if(*other, [&](const std::shared_ptr<const Shard>& shard) {
      return std::ranges::binary_search(own, shard) || (bytes += shard->bytes()) > recent_bytes_;
    });
  }
  std::erase(recent_, Shards());
  if (recent_.size() == kMostRecent) recent_.pop_front();
  recent_.push_back(std::move(own));
}

}  // namespace longhaul
